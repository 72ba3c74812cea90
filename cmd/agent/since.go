package main

import (
	"fmt"
	"time"

	"github.com/nodesweep/nodesweep/internal/config"
)

// since is the value of --since: a time, or how long ago that was.
type since struct {
	text string
	at   time.Time
	ago  time.Duration
}

func (s *since) String() string { return s.text }
func (*since) Type() string     { return "when" }

func (s *since) Set(text string) (err error) {
	*s = since{text: text}
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04", time.DateTime, "2006-01-02T15:04", "2006-01-02T15:04:05", time.DateOnly} {
		if s.at, err = time.ParseInLocation(layout, text, time.Local); err == nil {
			return nil
		}
	}
	if s.ago, err = config.ParseDuration(text); err != nil {
		return fmt.Errorf(`%w; a time is written as "2026-01-03 08:00"`, err)
	}
	return nil
}

// before is zero if the flag was not given.
func (s *since) before(now time.Time) time.Time {
	if s.text == "" || !s.at.IsZero() {
		return s.at
	}
	return now.Add(-s.ago)
}
