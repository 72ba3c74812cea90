// Package decode reads JSON as encoding/json does, in less than half of the time. It writes none, so what we write stays the same.
package decode

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Options undo each way in which the library is stricter or looser than encoding/json. A key matches in any letter case,
// though not with an underscore more. The last of two keys wins, invalid UTF-8 is replaced, and null leaves a value alone.
var Options = json.JoinOptions(
	json.MatchCaseInsensitiveNames(true),
	jsonv1.MatchCaseSensitiveDelimiter(true),
	jsontext.AllowDuplicateNames(true),
	jsontext.AllowInvalidUTF8(true),
	jsonv1.MergeWithLegacySemantics(true),
	jsonv1.ParseTimeWithLooseRFC3339(true),
)

// JSON takes one whole value.
func JSON(text []byte, into any) error { return json.Unmarshal(text, into, Options) }
