package kube

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodesweep/nodesweep/internal/record"
)

// leanPod decodes only the fields that record.NewPod reads. Most of a pod is its spec and its
// managedFields, which can decode to many times their size on the wire.
type leanPod struct{ corev1.Pod }

// fieldSet names, by number, the parts of a protobuf message to keep.
type fieldSet map[protowire.Number]part

// part says how much of a field to keep. The zero value is all of it.
type part struct {
	only  fieldSet
	first int // of a repeated field
}

// The numbers are those of k8s.io/api's generated.proto, which never change.
var (
	// name, image, lifecycle (whether it has a preStop), restartPolicy
	containerSpec   = part{only: fieldSet{1: {}, 2: {}, 12: {only: fieldSet{2: {only: fieldSet{}}}}, 24: {}}, first: record.MaxSpecContainers}
	containerStatus = part{only: fieldSet{1: {}, 2: {}, 3: {}, 5: {}, 6: {}}} // name, state, lastState, restartCount, image
	podFields       = fieldSet{
		1: {only: fieldSet{ // metadata
			1: {}, 3: {}, 5: {}, 6: {}, // name, namespace, uid, resourceVersion
			8: {}, 9: {}, 10: {}, // creationTimestamp, deletionTimestamp, deletionGracePeriodSeconds
			11: {}, 12: {}, 13: {}, // labels, annotations, ownerReferences
			17: {only: fieldSet{4: {}, 8: {}}}, // managedFields: time, subresource
		}},
		// spec: containers, terminationGracePeriodSeconds, nodeName, initContainers, priority
		2: {only: fieldSet{2: containerSpec, 4: {}, 10: {}, 20: containerSpec, 25: {}}},
		3: {only: fieldSet{ // status
			1: {}, 2: {}, 3: {}, 4: {}, 7: {}, // phase, conditions, message, reason, startTime
			8: containerStatus, 10: containerStatus, 13: containerStatus, // app, init and ephemeral
		}},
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
	var last protowire.Number
	for repeats := 0; len(message) > 0; repeats++ {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		field := message[:size]
		if message = message[size:]; number != last {
			last, repeats = number, 0
		}
		switch p, kept := keep[number]; {
		case !kept || p.first > 0 && repeats >= p.first:
		case p.only == nil || kind != protowire.BytesType:
			out = append(out, field...)
		default:
			_, _, tag := protowire.ConsumeTag(field)
			content, _ := protowire.ConsumeBytes(field[tag:])
			out = append(out, field[:tag]...)
			start := len(out)
			if out, err = prune(out, content, p.only); err != nil {
				return nil, err
			}
			var length [binary.MaxVarintLen64]byte
			out = slices.Insert(out, start, protowire.AppendVarint(length[:0], uint64(len(out)-start))...)
		}
	}
	return out, nil
}
