package cluster

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

// Interceptor may answer a request itself, or pass it to the server.
type Interceptor func(w http.ResponseWriter, r *http.Request, server http.Handler)

// Seen is a request that reached the proxy.
type Seen struct {
	Method string
	URL    *url.URL
	At     time.Time
}

// Proxy stands between an agent and the real server. Its front is plain TCP, for faults of the
// network; behind that it speaks HTTP/2, for faults of single requests.
type Proxy struct {
	Endpoint

	ctx             context.Context // of the test that made it, which outlasts a subtest that calls Up
	address, behind string
	silent          atomic.Bool
	interceptor     atomic.Pointer[Interceptor]

	mu      sync.Mutex
	front   net.Listener
	links   []*link
	watches []context.CancelCauseFunc
	seen    []Seen
}

type link struct {
	client, server net.Conn
	dead           atomic.Bool
}

func forwardTo(t T, config *rest.Config) *httputil.ReverseProxy {
	target, err := url.Parse(config.Host)
	Check(t, err)
	transport, err := rest.TransportFor(config)
	Check(t, err)
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport,
		FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}
}

// ProxyAsAdmin is a way to the server for an Interceptor, on which no permission stops a request.
func (c *Cluster) ProxyAsAdmin(t T) http.Handler {
	server := forwardTo(t, c.Config)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Authorization")
		r.Header.Del("Impersonate-User")
		server.ServeHTTP(w, r)
	})
}

// NewProxy starts a proxy that passes everything on.
func (c *Cluster) NewProxy(t T) *Proxy {
	server := forwardTo(t, rest.AnonymousClientConfig(c.Config))
	p := &Proxy{ctx: t.Context()}
	behind := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { p.serve(w, r, server) }))
	behind.EnableHTTP2, behind.Config.ErrorLog = true, server.ErrorLog
	behind.StartTLS()
	p.behind = behind.Listener.Addr().String()

	p.front = listenLow(t)
	p.address = p.front.Addr().String()
	go p.accept(p.front)
	p.Endpoint = Endpoint{"https://" + p.address, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: behind.Certificate().Raw})}
	t.Cleanup(func() {
		p.Down()
		behind.CloseClientConnections()
		behind.Close()
	})
	return p
}

// listenLow picks a port below the ephemeral range, so that nothing takes it while it is closed.
func listenLow(t T) (listener net.Listener) {
	Await(t, time.Minute, "a free port", func() bool {
		var err error
		listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprintf("127.0.0.1:%d", 10000+rand.IntN(20000)))
		return err == nil
	})
	return listener
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request, server http.Handler) {
	p.mu.Lock()
	p.seen = append(p.seen, Seen{r.Method, new(*r.URL), time.Now()})
	if IsWatch(r) {
		ctx, cancel := context.WithCancelCause(r.Context())
		defer func() {
			cancel(nil)
			if errors.Is(context.Cause(ctx), io.EOF) {
				_ = recover() // The reverse proxy aborts the stream by a panic.
			}
		}()
		r, p.watches = r.WithContext(ctx), append(p.watches, cancel)
	}
	p.mu.Unlock()
	if intercept := p.interceptor.Load(); intercept != nil && *intercept != nil {
		(*intercept)(w, r, server)
		return
	}
	server.ServeHTTP(w, r)
}

// IsWatch is true of a watch request.
func IsWatch(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }

// Intercept sets what happens to each request from now on; nil passes them on.
func (p *Proxy) Intercept(i Interceptor) { p.interceptor.Store(&i) }

// Seen returns the requests so far with the method, or all for "".
func (p *Proxy) Seen(method string) []Seen {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.seen), func(s Seen) bool { return method != "" && s.Method != method })
}

// CutWatches breaks every open watch.
func (p *Proxy) CutWatches() { p.stopWatches(nil) }

// EndWatches ends every open watch early but cleanly, which a client may resume.
func (p *Proxy) EndWatches() { p.stopWatches(io.EOF) }

func (p *Proxy) stopWatches(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, cancel := range p.watches {
		cancel(cause)
	}
	p.watches = nil
}

// Down closes every connection and refuses new ones, as a server that was killed does.
func (p *Proxy) Down() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.front != nil {
		_ = p.front.Close()
	}
	for _, l := range p.links {
		_, _ = l.client.Close(), l.server.Close()
	}
	p.front, p.links = nil, nil
}

// Silence drops every byte, for good, on the connections that are open and on those made before Up. It closes none.
func (p *Proxy) Silence() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.silent.Store(true)
	for _, l := range p.links {
		l.dead.Store(true)
	}
}

// Up lets new connections through again.
func (p *Proxy) Up(t T) {
	p.silent.Store(false)
	Check(t, p.listen())
}

func (p *Proxy) listen() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.front != nil {
		return nil
	}
	if p.front, err = new(net.ListenConfig).Listen(p.ctx, "tcp", p.address); err == nil {
		go p.accept(p.front)
	}
	return err
}

func (p *Proxy) accept(front net.Listener) {
	for {
		client, err := front.Accept()
		if err != nil {
			return
		}
		server, err := new(net.Dialer).DialContext(p.ctx, "tcp", p.behind)
		p.mu.Lock()
		if err != nil || p.front != front {
			_ = client.Close()
		} else {
			l := &link{client: client, server: server}
			l.dead.Store(p.silent.Load())
			p.links = append(p.links, l)
			go l.carry(client, server)
			go l.carry(server, client)
		}
		p.mu.Unlock()
	}
}

func (l *link) carry(from, to net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if !l.dead.Load() {
			if _, failed := to.Write(buffer[:n]); err != nil || failed != nil {
				_ = to.Close()
			}
		}
		if err != nil {
			return
		}
	}
}
