package kube

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
)

// leanPod decodes only the fields that policy.NewPod reads. Most of a pod is its spec and its
// managedFields, which can decode to many times their size on the wire.
type leanPod struct{ corev1.Pod }

// fieldSet names, by number, the parts of a protobuf message to keep. Nil keeps all of it.
type fieldSet map[protowire.Number]fieldSet

// The numbers are those of k8s.io/api's generated.proto, which never change.
var (
	containerFields = fieldSet{1: nil, 2: nil, 3: nil, 5: nil} // name, state, lastState, restartCount
	podFields       = fieldSet{
		1: { // metadata
			1: nil, 3: nil, 5: nil, 6: nil, // name, namespace, uid, resourceVersion
			8: nil, 9: nil, // creationTimestamp, deletionTimestamp
			11: nil, 12: nil, 13: nil, // labels, annotations, ownerReferences
			17: {4: nil, 8: nil}, // managedFields: time, subresource
		},
		2: {10: nil}, // spec: nodeName
		3: { // status
			1: nil, 2: nil, 3: nil, 4: nil, // phase, conditions, message, reason
			8: containerFields, 10: containerFields, 13: containerFields, // app, init and ephemeral
		},
	}
)

func (p *leanPod) Unmarshal(message []byte) error {
	pruned, err := prune(make([]byte, 0, 1<<10), message, podFields)
	if err != nil {
		return err
	}
	return p.Pod.Unmarshal(pruned)
}

// prune appends the kept parts of a message to out.
func prune(out, message []byte, keep fieldSet) (_ []byte, err error) {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		field := message[:size]
		message = message[size:]
		switch inner, kept := keep[number]; {
		case !kept:
		case inner == nil || kind != protowire.BytesType:
			out = append(out, field...)
		default:
			_, _, tag := protowire.ConsumeTag(field)
			content, _ := protowire.ConsumeBytes(field[tag:])
			out = append(out, field[:tag]...)
			start := len(out)
			if out, err = prune(out, content, inner); err != nil {
				return nil, err
			}
			var length [binary.MaxVarintLen64]byte
			out = slices.Insert(out, start, protowire.AppendVarint(length[:0], uint64(len(out)-start))...)
		}
	}
	return out, nil
}
