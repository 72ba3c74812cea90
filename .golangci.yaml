version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, forbidigo, gocritic, misspell, nilerr, noctx, revive, unconvert, unparam, usetesting]
  settings:
    depguard:
      rules:
        only-sweep-deletes:
          files: ["**/cmd/**", "**/internal/**", "!**/internal/kube/**", "!**/internal/sweep/**"]
          deny:
            - {pkg: k8s.io/client-go, desc: only kube and sweep may build a request}
        inspect-only-reads:
          files: ["**/internal/inspect/**"]
          deny:
            - {pkg: github.com/nodesweep/nodesweep/internal/sweep, desc: inspect only reads}
            - {pkg: github.com/nodesweep/nodesweep/internal/telemetry, desc: it imports sweep}
            - {pkg: net/http$, desc: read through a kube.Reader}
        sweep-stands-alone:
          files: ["**/internal/sweep/**"]
          deny:
            - {pkg: github.com/nodesweep/nodesweep/internal/config, desc: cmd/agent passes sweep its Settings}
            - {pkg: github.com/nodesweep/nodesweep/internal/telemetry, desc: sweep reports through a Recorder}
            - {pkg: github.com/nodesweep/nodesweep/internal/inspect, desc: a reviewer of sweep need not read it}
        policy-is-pure:
          files: ["**/internal/policy/**", "!$test"]
          deny:
            - {pkg: github.com/nodesweep/nodesweep, desc: the rule depends on nothing of ours}
            - {pkg: os, desc: the rule does no I/O}
            - {pkg: net, desc: the rule does no I/O}
    forbidigo:
      analyze-types: true
      forbid:
        - {pattern: '^(kube\.(New)?Writer|sweep\.Client)$', msg: only run and sweep hold a client that can delete}
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], path: '(cmd/agent/(run|sweep)|internal/kube/write|internal/sweep/.*|_test)\.go$'}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/nodesweep/nodesweep]
