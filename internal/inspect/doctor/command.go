package doctor

import (
	"slices"
	"strings"
)

func (o Options) kubectl(args ...string) string {
	return command(slices.Concat([]string{"kubectl"}, o.ClusterFlags, args))
}

func (o Options) sweep(node string) string {
	return command(slices.Concat([]string{"nodesweep", "sweep", "--node", node}, o.ClusterFlags, o.PolicyFlags))
}

// command joins words so that a POSIX shell reads each back as it is.
func command(words []string) string {
	var quoted []string
	for _, word := range words {
		if word == "" || strings.ContainsFunc(word, needsQuotes) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		quoted = append(quoted, word)
	}
	return strings.Join(quoted, " ")
}

func needsQuotes(r rune) bool {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./=:,@"
	return !strings.ContainsRune(plain, r)
}
