package doctor

import (
	"slices"
	"strings"
)

func (o Options) kubectl(args ...string) string {
	return command(slices.Concat([]string{"kubectl"}, o.ClusterFlags, args))
}

// command joins words so that a POSIX shell reads each back as it is.
func command(words []string) string {
	special := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("-_./=:,@", r)
	}
	quoted := slices.Clone(words)
	for i, word := range words {
		if word == "" || strings.ContainsFunc(word, special) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
