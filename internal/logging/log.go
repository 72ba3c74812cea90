// Package logging is the agent's log, which knows whether its lines get out. A delete waits for Keep.
package logging

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"

	"github.com/nodesweep/nodesweep/internal/commit"
	"github.com/nodesweep/nodesweep/internal/printable"
	"github.com/nodesweep/nodesweep/internal/record"
)

// stallTime is how long a write may take before the log counts as blocked.
const stallTime = time.Second

var errBlocked = errors.New("the log is blocked: nothing reads standard error")

// Log is a logger that never samples.
type Log struct {
	*zap.Logger
	// Now dates the lines. Set it before the first.
	Now func() time.Time
	// Out takes whole lines of any other kind.
	Out     *commit.Writer
	encoder zapcore.Encoder
}

// New returns a Log, and routes client-go's own lines through it.
func New(out io.Writer, level, format string) (*Log, error) {
	threshold, err := zapcore.ParseLevel(level)
	if err != nil || threshold > zapcore.ErrorLevel {
		return nil, fmt.Errorf("--log-level: %q is not debug, info, warn or error", level)
	}
	layout := zapcore.EncoderConfig{
		TimeKey: "ts", LevelKey: "level", NameKey: "logger", MessageKey: "msg",
		EncodeLevel: zapcore.LowercaseLevelEncoder, EncodeDuration: zapcore.SecondsDurationEncoder,
		EncodeTime: func(t time.Time, enc zapcore.PrimitiveArrayEncoder) {
			enc.AppendString(t.UTC().Format("2006-01-02T15:04:05.000Z"))
		},
	}
	l := &Log{Now: time.Now}
	switch format {
	case "json":
		l.encoder = zapcore.NewJSONEncoder(layout)
	case "console":
		l.encoder = zapcore.NewConsoleEncoder(layout)
	default:
		return nil, fmt.Errorf("--log-format: %q is neither json nor console", format)
	}
	l.Out = commit.New(commit.Options{
		Out: wholeLines(printable.JSON(out)), Stall: stallTime, Blocked: errBlocked,
		Notice: func(lost int) []byte {
			return l.line(l.Now(), zapcore.WarnLevel, "log lines were lost", zap.Int("lines", lost))
		},
	})
	l.Logger = zap.New(zapcore.NewCore(l.encoder, zapcore.AddSync(l.Out), threshold), zap.WithClock(clock{zapcore.DefaultClock, l}))
	klog.SetLoggerWithOptions(zapr.NewLogger(l.Named("client-go")), klog.ContextualLogger(true))
	return l, nil
}

type clock struct {
	zapcore.Clock
	log *Log
}

func (c clock) Now() time.Time { return c.log.Now() }

// wholeLines keeps a line that a failed write tore from taking the next one with it.
func wholeLines(out io.Writer) func([]byte) error {
	torn := false
	return func(text []byte) error {
		if torn {
			text = append([]byte("\n"), text...)
		}
		n, err := out.Write(text)
		if n > 0 {
			torn = text[n-1] != '\n'
		}
		if err != nil {
			return fmt.Errorf("the log cannot be written: %w", err)
		}
		return nil
	}
}

// Keep returns nil once a pod's record is out. At a level that leaves the line out there is none to fail.
func (l *Log) Keep(ctx context.Context, msg string, r record.Record) error {
	if !l.Level().Enabled(zapcore.InfoLevel) {
		return nil
	}
	return l.Out.Commit(ctx, l.line(l.Now(), zapcore.InfoLevel, msg, Record(r)))
}

// Fact logs one under its own time, so that it reads back as the journal's copy does.
func (l *Log) Fact(fact record.Line) {
	switch {
	case !l.Level().Enabled(zapcore.InfoLevel):
	case fact.Pods() > 0:
		_, _ = l.Out.Write(l.line(fact.TS, zapcore.InfoLevel, fact.Msg, Record(fact.Record)))
	default: // The watch on the Node must not fall behind.
		l.Out.WriteAtOnce(l.line(fact.TS, zapcore.InfoLevel, fact.Msg, change(fact)))
	}
}

// AtOnce logs without waiting for room, as the watch on the Node must: deletes go on meanwhile.
func (l *Log) AtOnce(level zapcore.Level, msg string, fields ...zap.Field) {
	if l.Level().Enabled(level) {
		l.Out.WriteAtOnce(l.line(l.Now(), level, msg, fields...))
	}
}

// WarnAtAnyLevel is for what the choice of level must not hide.
func (l *Log) WarnAtAnyLevel(msg string, fields ...zap.Field) {
	_, _ = l.Out.Write(l.line(l.Now(), zapcore.WarnLevel, msg, fields...))
}

// Flush returns once every line so far has been written, or ctx has ended.
func (l *Log) Flush(ctx context.Context) error { return l.Out.Commit(ctx, nil) }

func (l *Log) line(at time.Time, level zapcore.Level, msg string, fields ...zap.Field) []byte {
	// Neither encoder fails: a field that cannot be encoded becomes one that says so.
	encoded, _ := l.encoder.EncodeEntry(zapcore.Entry{Level: level, Time: at, Message: msg}, fields)
	defer encoded.Free()
	return bytes.Clone(encoded.Bytes())
}
