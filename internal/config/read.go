package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// MaxSize is the largest file that is read: all that a ConfigMap can hold.
const MaxSize = 1 << 20

// isStream is true of a pipe or a device, which can be read only once and may never end.
func isStream(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

func read(path string) ([]byte, error) {
	content, err := readFile(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err // The message below names the path already.
	}
	if err != nil {
		return nil, fmt.Errorf("%s: cannot read the config file: %w", path, err)
	}
	return content, nil
}

// readFile also reads a pipe, such as a shell's <(...). Like cat, it waits for the writer.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if len(content) > MaxSize {
		return nil, errors.New("it is larger than the limit of 1 MiB")
	}
	return content, err
}
