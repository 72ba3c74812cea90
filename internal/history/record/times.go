package record

import "time"

// The judge, and the commands that read its records, allow for the same times.
const (
	// LongestShutdown is more than any shutdown takes.
	LongestShutdown = time.Hour
	// LongestStart is more than a node takes from its boot to Ready. A later Ready time comes from a brief loss of Ready.
	LongestStart = 30 * time.Minute
	// KubeletRetry is how long a kubelet takes to post what it had missed, once the server is back.
	KubeletRetry = 12 * time.Second
	// LateNews is how long after its node is back a reboot's pods may still get statuses, and so records.
	LateNews = 10 * time.Minute
)
