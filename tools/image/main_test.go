package main

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
)

func TestPushUsesTheStoredLoginAndGivesOneDigest(t *testing.T) {
	open := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "secret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		open.ServeHTTP(w, r)
	}))
	defer server.Close()
	host, home := strings.TrimPrefix(server.URL, "http://"), t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("DOCKER_CONFIG", home)
	write := func(name, content string) string {
		if err := os.WriteFile(home+"/"+name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return home + "/" + name
	}

	write("config.json", "{}")
	if _, err := run([]string{"push", host + "/nodesweep:a", "linux/amd64=" + write("a", "binary")}, false); err == nil || !strings.Contains(err.Error(), "log in") {
		t.Errorf("with no login: %v", err)
	}
	write("config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("me:secret"))))
	pushed, err := run([]string{"push", host + "/nodesweep:a", "linux/amd64=" + home + "/a"}, false)
	if err != nil {
		t.Fatal(err)
	}
	other := write("b", "binary")
	_ = os.Chtimes(other, time.Unix(1e9, 0), time.Unix(1e9, 0))
	if saved, err := run([]string{"save", home + "/image.tar", "linux/amd64=" + other}, false); err != nil || saved != pushed {
		t.Errorf("pushed %s, and saved %s, %v", pushed, saved, err)
	}
}
