// Package telemetry is how the agent reports: logs, metrics, probes and Events.
package telemetry

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// Log is a logger that never samples, and that knows whether its lines get out.
type Log struct {
	*zap.Logger
	encoder zapcore.Encoder
	sink    *sink
}

// NewLog returns a Log, and routes client-go's own lines through it.
func NewLog(out io.Writer, level, format string) (*Log, error) {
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
	var encoder zapcore.Encoder
	switch format {
	case "json":
		encoder = zapcore.NewJSONEncoder(layout)
	case "console":
		encoder = zapcore.NewConsoleEncoder(layout)
	default:
		return nil, fmt.Errorf("--log-format: %q is neither json nor console", format)
	}
	l := &Log{encoder: encoder}
	l.sink = newSink(printable.JSON(out), func(lost int) []byte {
		return l.line(zapcore.WarnLevel, "log lines were lost", zap.Int("lines", lost))
	})
	l.Logger = zap.New(zapcore.NewCore(encoder, zapcore.AddSync(l.sink), threshold))
	klog.SetLoggerWithOptions(zapr.NewLogger(l.Named("client-go")), klog.ContextualLogger(true))
	return l, nil
}

// WarnAtAnyLevel is for what the choice of level must not hide.
func (l *Log) WarnAtAnyLevel(msg string, fields ...zap.Field) {
	_, _ = l.sink.Write(l.line(zapcore.WarnLevel, msg, fields...))
}

// Problem is nil while lines get out.
func (l *Log) Problem() error { return l.sink.problem() }

// Flush returns once every line so far has been written, or ctx has ended.
func (l *Log) Flush(ctx context.Context) error { return l.sink.commit(ctx, nil) }

// commit is Info that waits for the write. At a level that leaves the line out there is none to fail.
func (l *Log) commit(ctx context.Context, msg string, fields ...zap.Field) error {
	if !l.Level().Enabled(zapcore.InfoLevel) {
		return nil
	}
	return l.sink.commit(ctx, l.line(zapcore.InfoLevel, msg, fields...))
}

func (l *Log) line(level zapcore.Level, msg string, fields ...zap.Field) []byte {
	// Neither encoder fails: a field that cannot be encoded becomes one that says so.
	encoded, _ := l.encoder.EncodeEntry(zapcore.Entry{Level: level, Time: time.Now(), Message: msg}, fields)
	defer encoded.Free()
	return bytes.Clone(encoded.Bytes())
}
