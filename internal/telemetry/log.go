// Package telemetry is how the agent reports: logs, metrics, probes and Events.
package telemetry

import (
	"fmt"
	"io"
	"time"

	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"

	"github.com/nodesweep/nodesweep/internal/printable"
)

// NewLogger returns a logger that never samples, and routes client-go's own lines through it.
func NewLogger(out io.Writer, level, format string) (*zap.Logger, error) {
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
	log := zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(printable.JSON(out))), threshold))
	klog.SetLoggerWithOptions(zapr.NewLogger(log.Named("client-go")), klog.ContextualLogger(true))
	return log, nil
}
