package main

import (
	"context"
	"errors"
	"time"

	"github.com/nodesweep/nodesweep/internal/config"
)

// duration is the value of a flag, which takes days and weeks as the config does.
type duration struct {
	text  string
	value time.Duration
}

func (d *duration) String() string { return d.text }
func (*duration) Type() string     { return "duration" }

func (d *duration) Set(text string) (err error) {
	d.text = text
	d.value, err = config.ParseDuration(text)
	return err
}

func (d *duration) given() bool { return d.text != "" }

// limit returns a context that ends after the duration, with a cause that names it.
func (d *duration) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, d.value, errors.New("timed out after "+d.text))
}
