package telemetry

import (
	"errors"
	"net"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
)

// The port is open to the cluster's network, and these bound what its callers can make it hold.
const (
	maxConnections = 128
	maxHeaderBytes = 8 << 10
)

// Serve answers on the listener until stop is called.
func Serve(listener net.Listener, handler http.Handler, log *zap.Logger) (stop func()) {
	server := &http.Server{
		Handler: handler, ErrorLog: zap.NewStdLog(log), ConnState: new(connections).track, MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("probes and metrics are no longer served", zap.Error(err))
		}
	}()
	return func() { _ = server.Close() }
}

// connections makes room for a new one by closing the stalest. To refuse the new one would let idle
// callers shut out the kubelet's probes.
type connections struct {
	mu   sync.Mutex
	open []net.Conn // the stalest first
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	i := slices.Index(c.open, conn)
	if i >= 0 {
		c.open = slices.Delete(c.open, i, i+1)
	}
	if state == http.StateNew || i >= 0 && state != http.StateClosed {
		c.open = append(c.open, conn)
	}
	var stalest net.Conn
	if len(c.open) > maxConnections {
		stalest = c.open[0]
		c.open = slices.Delete(c.open, 0, 1)
	}
	c.mu.Unlock()
	if stalest != nil {
		_ = stalest.Close()
		runtime.Gosched() // Those already accepted get their turn before the next is.
	}
}
