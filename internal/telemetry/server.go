package telemetry

import (
	"errors"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"
)

// The port is open to the cluster's network, and these bound what its callers can make it hold.
const (
	maxHeaderBytes = 8 << 10
	readTimeout    = 5 * time.Second
	writeTimeout   = 10 * time.Second
)

// Serve answers on the listener until stop is called.
func Serve(listener net.Listener, handler http.Handler, log *zap.Logger) (stop func()) {
	server := &http.Server{
		Handler:        handler,
		ErrorLog:       zap.NewStdLog(log),
		MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
	}
	server.SetKeepAlivesEnabled(false) // Probes and scrapes are seconds apart, so an idle connection would only cost memory.
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("probes and metrics are no longer served", zap.Error(err))
		}
	}()
	return func() { _ = server.Close() }
}
