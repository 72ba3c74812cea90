package telemetry

import (
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/nodesweep/nodesweep/internal/kube"
)

// repeatEvery bounds how often the same trouble with the same resource is logged.
const repeatEvery = time.Minute

// Connection logs the trouble that the watches meet, at a bounded rate.
type Connection struct {
	log *zap.Logger

	mu       sync.Mutex
	loggedAt map[trouble]time.Time
	broken   map[string]bool // the resources whose last line was a failure
}

type trouble struct {
	resource string
	failure  kube.Failure
}

// NewConnection returns a Connection that has seen no trouble.
func NewConnection(log *zap.Logger) *Connection {
	return &Connection{log: log, loggedAt: map[trouble]time.Time{}, broken: map[string]bool{}}
}

// Report is a kube.Watch's.
func (c *Connection) Report(resource string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		if c.broken[resource] {
			c.broken[resource] = false
			c.log.Info("reading the cluster again", zap.String("resource", resource))
		}
		return
	}
	failure := kube.AsError(err)
	key := trouble{resource, failure.Failure}
	if time.Since(c.loggedAt[key]) < repeatEvery {
		return
	}
	c.loggedAt[key] = time.Now()
	c.broken[resource] = true
	c.log.Error("cannot read the cluster",
		zap.String("resource", resource),
		zap.String("reason", string(failure.Failure)),
		zap.Error(failure),
		zap.String("remedy", failure.Remedy()))
}
