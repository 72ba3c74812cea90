package main

import (
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/nodesweep/nodesweep/internal/config"
	"github.com/nodesweep/nodesweep/internal/kube"
	"github.com/nodesweep/nodesweep/internal/logging"
)

var checkout = os.DirFS("../..")

func page(t *testing.T, name string) string {
	t.Helper()
	content, err := fs.ReadFile(checkout, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func matches(pattern, text string) (found []string) {
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, m[1])
	}
	return found
}

func TestDocsHaveEveryFlag(t *testing.T) {
	sections := strings.Split(page(t, "docs/commands.md"), "\n## ")
	for _, cmd := range newRoot().Commands() {
		text := ""
		for _, section := range sections {
			if strings.HasPrefix(section, cmd.Name()+"\n") {
				text = sections[0] + section
			}
		}
		if text == "" {
			t.Errorf("%s has no section", cmd.Name())
		}
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if !regexp.MustCompile("(?m)^\\| [^|]*`--" + f.Name + "[` ]").MatchString(text) {
				t.Errorf("%s --%s is not documented", cmd.Name(), f.Name)
			}
		})
	}
}

func TestDocsHaveEveryConfigKey(t *testing.T) {
	text := page(t, "docs/configuration.md")
	keys := strings.Split(matches(`the keys here are (.*)`, nodesweep(t, "", "plan", "--config", file(t, "zzz: 1")).stderr)[0], ", ")
	for _, s := range config.Default().Settings() {
		keys = append(keys, s.Key)
	}
	for _, key := range keys {
		if !strings.Contains(text, "`"+key+"`") && !strings.Contains(text, "`"+key+".") {
			t.Errorf("%s is not documented", key)
		}
	}
	for i, example := range matches("(?s)```yaml\n(.*?)```", text) {
		if c, err := config.Load(file(t, example)); err != nil || (i == 0) != (len(c.Changes(config.Default())) == 0) {
			t.Errorf("example %d, of which only the first shows the defaults: %v", i, err)
		}
	}
}

const unreachableCluster = `{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}]}`

func TestDocsHaveEveryMetric(t *testing.T) {
	options := &runFlags{}
	style, err := logging.ParseStyle("info", "json")
	if err != nil {
		t.Fatal(err)
	}
	client, err := kube.NewWriter(kube.Options{Kubeconfig: file(t, unreachableCluster)})
	if err != nil {
		t.Fatal(err)
	}
	log := logging.New(io.Discard, style, time.Now)
	scrape := httptest.NewRecorder()
	newAgent(options, config.Default(), client, log).handler().ServeHTTP(scrape, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	served, text := matches(`# TYPE (nodesweep_\w+)`, scrape.Body.String()), page(t, "docs/operating.md")
	served = append(served, "nodesweep_unclean_exits_total", "nodesweep_last_reboot_info") // They have no series until there is one.
	for _, name := range served {
		if !strings.Contains(text, "| `"+name+"` |") {
			t.Errorf("%s is not documented", name)
		}
	}
	for _, name := range matches(`(nodesweep_\w+)`, text+page(t, "deploy/helm/files/alerts.yaml")+page(t, "deploy/helm/files/unclean/alerts.yaml")+page(t, "deploy/helm/files/crash/alerts.yaml")+page(t, "deploy/helm/files/nodesweep.json")) {
		if !slices.Contains(served, name) {
			t.Errorf("%s is not served", name)
		}
	}
}

func TestDocsShowRealOutput(t *testing.T) {
	examples := matches("(?s)\\$ (?:bin/)?nodesweep (.*?)```", page(t, "README.md")+page(t, "docs/how-to.md")+page(t, "docs/history.md")+page(t, "docs/rule.md"))
	t.Chdir("../..")
	for _, example := range examples {
		command, output, _ := strings.Cut(example, "\n")
		if r := nodesweep(t, "", strings.Fields(command)...); r.stdout != output {
			t.Errorf("the output is now:\n%s%s", r.stdout, r.stderr)
		}
	}
	if len(examples) != 4 {
		t.Errorf("%d examples", len(examples))
	}
}

func TestEverySuggestedSnapshotHasManagedFields(t *testing.T) {
	text := page(t, "README.md") + nodesweep(t, "", "plan", "--help").stdout + nodesweep(t, "", "plan", "-f", "-").stderr
	pages, _ := fs.Glob(checkout, "docs/*.md")
	for _, name := range pages {
		text += page(t, name)
	}
	for _, command := range matches(`(kubectl get pod.* -o (?:json|yaml)\b.*)`, text) {
		if !strings.Contains(command, "--show-managed-fields") {
			t.Error(command)
		}
	}
}

func TestDocsLinkToFilesAndTestsThatExist(t *testing.T) {
	var tests string
	for _, pattern := range []string{"internal/*/*_test.go", "internal/*/*/*_test.go", "cmd/*/*_test.go", "test/*/*_test.go"} {
		files, _ := fs.Glob(checkout, pattern)
		for _, name := range files {
			tests += page(t, name)
		}
	}
	pages, _ := fs.Glob(checkout, "docs/*.md")
	for _, name := range append(pages, "README.md", "CHANGELOG.md") {
		for _, test := range matches("`(Test[A-Z]\\w+)`", page(t, name)) {
			if !strings.Contains(tests, "func "+test+"(") {
				t.Errorf("%s names %s, which does not exist", name, test)
			}
		}
		for _, link := range matches(`\]\(([^):]+)\)`, page(t, name)) {
			target, anchor, _ := strings.Cut(link, "#")
			if target == "" {
				target = path.Base(name)
			}
			text := strings.NewReplacer(" ", "-", "?", "", ",", "", "'", "").Replace(strings.ToLower(page(t, path.Join(path.Dir(name), target))))
			if anchor != "" && !strings.Contains(text, "#-"+anchor+"\n") {
				t.Errorf("%s links to %s, which has no such heading", name, link)
			}
		}
	}
}

func TestEverythingFollowsTheChartsVersion(t *testing.T) {
	release := matches(`(?m)^version: &version (\d+\.\d+\.\d+)$`, page(t, "deploy/helm/Chart.yaml"))[0]
	if r := nodesweep(t, "", "version"); !strings.HasPrefix(r.stdout, "nodesweep "+release+" ") {
		t.Error(r.stdout)
	}
	if heading := matches(`(?m)^## (.*)$`, page(t, "CHANGELOG.md"))[0]; heading != release {
		t.Errorf("the changelog begins with %q", heading)
	}
	for _, pinned := range matches(`(?:ref=v|Revision: v|tag: |nodesweep[-:])(\d+\.\d+\.\d+)`, page(t, "docs/talos.md")+page(t, "README.md")) {
		if pinned != release {
			t.Errorf("an example pins %s", pinned)
		}
	}
}
