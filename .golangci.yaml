version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, forbidigo, gocritic, misspell, nilerr, noctx, revive, unconvert, unparam, usetesting]
  settings:
    gocritic:
      enabled-checks: [initClause]
    depguard:
      rules:
        only-sweep-deletes:
          files: ["**/cmd/**", "**/internal/**", "!**/internal/kube/**", "!**/internal/sweep/**", "!**/internal/inspect/report/dump/**"]
          deny:
            - {pkg: k8s.io/client-go, desc: "only kube, sweep and the journal's exec may build a request"}
        the-node-s-half-stands-alone:
          files: ["**/internal/**", "!**/internal/inspect/**", "!$test"]
          deny:
            - {pkg: github.com/nodesweep/nodesweep/internal/inspect, desc: what runs on the node imports nothing of the operator's commands}
        the-sweep-knows-no-history:
          files: ["**/internal/nodewatch/**", "**/internal/policy/**", "**/internal/sweep/**", "**/internal/kube/**"]
          deny:
            - {pkg: github.com/nodesweep/nodesweep/internal/history, desc: what is recorded never widens what is deleted}
        history-deletes-nothing:
          files: ["**/internal/history/**", "**/internal/nodewatch/**"]
          deny:
            - {pkg: github.com/nodesweep/nodesweep/internal/sweep, desc: what is recorded never widens what is deleted}
            - {pkg: github.com/nodesweep/nodesweep/internal/telemetry, desc: it imports sweep}
        recording-holds-no-client:
          files: ["**/internal/history/**", "**/internal/nodewatch/**"]
          deny:
            - {pkg: github.com/nodesweep/nodesweep/internal/kube, desc: these take what the watches bring}
            - {pkg: net, desc: the same}
        these-are-pure:
          files: ["**/internal/history/notes/**", "**/internal/history/judge/**", "**/internal/inspect/downtime/**", "**/internal/inspect/group/**", "!$test"]
          deny:
            - {pkg: os, desc: it does no I/O}
            - {pkg: io, desc: it does no I/O}
            - {pkg: sync, desc: it has no goroutine}
            - {pkg: github.com/nodesweep/nodesweep/internal/history/journal, desc: it does no I/O}
        inspect-only-reads:
          files: ["**/internal/inspect/**"]
          deny:
            - {pkg: github.com/nodesweep/nodesweep/internal/sweep, desc: inspect only reads}
            - {pkg: github.com/nodesweep/nodesweep/internal/telemetry, desc: it imports sweep}
        inspect-has-no-requests:
          files: ["**/internal/inspect/**", "!**/internal/inspect/report/dump/**", "!$test"]
          deny:
            - {pkg: net/http$, desc: read through a kube.Reader}
        sweep-stands-alone:
          files: ["**/internal/sweep/**"]
          deny:
            - {pkg: github.com/nodesweep/nodesweep/internal/config, desc: cmd/agent passes sweep its Settings}
            - {pkg: github.com/nodesweep/nodesweep/internal/telemetry, desc: sweep reports through a Reporter}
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
      - {linters: [forbidigo], path: '(cmd/agent/(run|agent|sweep)|internal/kube/write|internal/sweep/.*|_test)\.go$'}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/nodesweep/nodesweep]
