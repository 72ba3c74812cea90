package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"
)

const (
	// MaxSize is the largest file that is read: all that a ConfigMap can hold.
	MaxSize = 1 << 20
	// A pipe, such as a shell's <(...), has this long to find its writer, and then to end.
	openTime, pipeTime = time.Second, 5 * time.Second
)

// isStream is true of a pipe or a device, which can be read only once and may never end.
func isStream(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

func read(path string) ([]byte, error) {
	var content []byte
	var err error
	if isStream(path) {
		content, err = readStream(path)
	} else {
		content, err = readFile(path, func() {})
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("%s: cannot read the config file: %w", path, err)
	}
	return content, nil
}

// readStream leaves a goroutine behind if it gives up. It is called once, and then the command exits.
func readStream(path string) ([]byte, error) {
	var content []byte
	done, limit := make(chan error, 1), time.NewTimer(openTime)
	go func() {
		var err error
		content, err = readFile(path, func() { limit.Reset(pipeTime) })
		done <- err
	}()
	select {
	case err := <-done:
		return content, err
	case <-limit.C:
		return nil, errors.New("it is a pipe or a device that does not end; give a regular file")
	}
}

func readFile(path string, opened func()) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	opened()
	content, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if len(content) > MaxSize {
		return nil, errors.New("it is larger than the limit of 1 MiB")
	}
	return content, err
}
