// Package logging is the agent's log, which knows whether its lines get out. A delete waits for Commit.
package logging

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// stallTime is how long a write may take before the log counts as blocked.
const stallTime = time.Second

var errBlocked = errors.New("the log is blocked: nothing reads standard error")

// Log is a logger that never samples. Its level never leaves out a record, since history is read from those.
type Log struct {
	*zap.Logger
	// Out takes whole lines of any other kind.
	Out *Writer

	now     func() time.Time
	encoder zapcore.Encoder
}

// Style is a log's level and format.
type Style struct {
	threshold zapcore.Level
	encoder   zapcore.Encoder
}

// ParseStyle reads the values of --log-level and --log-format.
func ParseStyle(level, format string) (Style, error) {
	threshold, err := zapcore.ParseLevel(level)
	if err != nil || threshold > zapcore.ErrorLevel {
		return Style{}, fmt.Errorf("--log-level: %q is not debug, info, warn or error", level)
	}
	encoder, err := newEncoder(format)
	return Style{threshold: threshold, encoder: encoder}, err
}

// New returns a Log whose lines are dated by now, and routes client-go's own lines through it.
func New(out io.Writer, style Style, now func() time.Time) *Log {
	encoder := style.encoder
	lost := func(lines int) []byte {
		entry := zapcore.Entry{Level: zapcore.WarnLevel, Time: now(), Message: "log lines were lost"}
		return encode(encoder, entry, zap.Int("lines", lines))
	}
	writer := &Writer{Out: out, Stall: stallTime, Blocked: errBlocked, Lost: lost}
	core := zapcore.NewCore(encoder, zapcore.AddSync(printable.JSON(writer)), style.threshold)
	l := &Log{Logger: zap.New(core, zap.WithClock(clock{zapcore.DefaultClock, now})), Out: writer, now: now, encoder: encoder}
	klog.SetLoggerWithOptions(zapr.NewLogger(l.Named("client-go")), klog.ContextualLogger(true))
	return l
}

func newEncoder(format string) (zapcore.Encoder, error) {
	layout := zapcore.EncoderConfig{
		TimeKey:        "ts",
		LevelKey:       "level",
		NameKey:        "logger",
		MessageKey:     "msg",
		EncodeLevel:    zapcore.LowercaseLevelEncoder,
		EncodeDuration: zapcore.SecondsDurationEncoder,
		EncodeTime: func(t time.Time, enc zapcore.PrimitiveArrayEncoder) {
			enc.AppendString(t.UTC().Format("2006-01-02T15:04:05.000Z"))
		},
	}
	switch format {
	case "json":
		return zapcore.NewJSONEncoder(layout), nil
	case "console":
		return zapcore.NewConsoleEncoder(layout), nil
	}
	return nil, fmt.Errorf("--log-format: %q is neither json nor console", format)
}

type clock struct {
	zapcore.Clock
	now func() time.Time
}

func (c clock) Now() time.Time { return c.now() }

// Record is a line whose fields have been encoded already.
type Record struct {
	Level zapcore.Level
	// Time is now if it is zero.
	Time time.Time
	Msg  string
	// Fields is a JSON object. More come before them.
	Fields []byte
	More   []zap.Field
}

// Commit returns nil once a record is out.
func (l *Log) Commit(ctx context.Context, r Record) error {
	return explain(l.Out.Commit(ctx, l.lineOf(r)))
}

// Add writes a record soon.
func (l *Log) Add(r Record) { _, _ = l.Out.Write(l.lineOf(r)) }

func (l *Log) lineOf(r Record) []byte {
	entry := zapcore.Entry{Level: r.Level, Time: cmp.Or(r.Time, l.now()), Message: r.Msg}
	line := bytes.TrimSpace(encode(l.encoder, entry, r.More...))
	// In the console format, a line with no fields has no JSON object to add to.
	if open, endsInAnObject := bytes.CutSuffix(line, []byte("}")); endsInAnObject {
		return fmt.Appendf(open, ",%s\n", r.Fields[1:])
	}
	return fmt.Appendf(line, "\t%s\n", r.Fields)
}

// Flush returns once every line so far has been written, or cannot be.
func (l *Log) Flush(ctx context.Context) error { return explain(l.Out.Flush(ctx)) }

// Problem is nil while the log can be written.
func (l *Log) Problem() error { return explain(l.Out.Problem()) }

func explain(err error) error {
	if err == nil || errors.Is(err, errBlocked) {
		return err
	}
	return fmt.Errorf("the log cannot be written: %w", err)
}

// encode makes a line that is safe to print.
func encode(encoder zapcore.Encoder, entry zapcore.Entry, fields ...zap.Field) []byte {
	// Neither encoder fails: a field that cannot be encoded is replaced by its error.
	encoded, _ := encoder.EncodeEntry(entry, fields)
	defer encoded.Free()
	var line bytes.Buffer
	_, _ = printable.JSON(&line).Write(encoded.Bytes())
	return line.Bytes()
}
