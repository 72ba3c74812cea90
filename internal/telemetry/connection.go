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

// Report is a kube.Reporter.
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
	e := kube.AsError(err)
	if key := (trouble{resource, e.Failure}); time.Since(c.loggedAt[key]) >= repeatEvery {
		c.loggedAt[key], c.broken[resource] = time.Now(), true
		c.log.Error("cannot read the cluster", zap.String("resource", resource), zap.String("reason", string(e.Failure)),
			zap.Error(e), zap.String("remedy", e.Remedy()))
	}
}
