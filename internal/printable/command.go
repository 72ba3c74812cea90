package printable

import "strings"

// Command joins words so that a POSIX shell reads each back as it is. Every command that we print for somebody to paste comes from here.
func Command(words ...string) string {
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
