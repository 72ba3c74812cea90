package nodewatch

import (
	"os"
	"strings"
	"time"
)

// Uptime is Options.Uptime for this machine. An agent is on its node if it runs in a pod that the
// kubelet told the node's name, or if the machine has the node's boot ID.
func Uptime(inPodOnNode bool) func(bootID string) (time.Duration, bool) {
	return func(bootID string) (time.Duration, bool) {
		if !inPodOnNode && firstWord("/proc/sys/kernel/random/boot_id") != bootID {
			return 0, false
		}
		uptime, err := time.ParseDuration(firstWord("/proc/uptime") + "s")
		return uptime, err == nil
	}
}

// firstWord is empty for a file that cannot be read, as on a machine that is not Linux.
func firstWord(path string) string {
	text, _ := os.ReadFile(path)
	word, _, _ := strings.Cut(strings.TrimSpace(string(text)), " ")
	return word
}
