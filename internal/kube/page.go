package kube

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// maxItem is several times what etcd stores for one object.
const maxItem = 16 << 20

// item is one object of a list, still encoded. Its bytes are reused for the next.
type item struct {
	raw      []byte
	protobuf bool
}

func (i item) into(object interface{ Unmarshal([]byte) error }) error {
	if i.protobuf {
		return object.Unmarshal(i.raw)
	}
	return json.Unmarshal(i.raw, object)
}

// readPage passes on each item of one page of a list.
func readPage(in io.Reader, mediaType string, each func(item) error) (metav1.ListMeta, error) {
	if mediaType == runtime.ContentTypeProtobuf {
		meta, err := readProtobufPage(bufio.NewReaderSize(in, 32<<10), each)
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		return meta, err
	}
	var page struct {
		Metadata metav1.ListMeta
		Items    []json.RawMessage
	}
	err := json.NewDecoder(in).Decode(&page)
	for i := 0; err == nil && i < len(page.Items); i++ {
		err = each(item{raw: page.Items[i]})
	}
	return page.Metadata, err
}

// readProtobufPage holds one item at a time. client-go would hold the page, and no limit on a
// page's count of pods bounds its bytes.
//
// After four bytes of magic comes an envelope, whose field 1 is the kind and field 2 the list. The
// list's field 1 is its metadata, and each field 2 an item. All of them start with their length.
func readProtobufPage(in *bufio.Reader, each func(item) error) (meta metav1.ListMeta, err error) {
	if _, err := in.Discard(len("k8s\x00")); err != nil {
		return meta, err
	}
	field, left, _, err := readFieldHead(in)
	for ; err == nil && field != 2; field, left, _, err = readFieldHead(in) {
		if _, err := in.Discard(left); err != nil {
			return meta, err
		}
	}
	for buffer := []byte{}; err == nil && left > 0; {
		var size, head int
		if field, size, head, err = readFieldHead(in); err != nil {
			break
		}
		if left -= head + size; size > maxItem || left < 0 {
			return meta, fmt.Errorf("the list has an item of %d bytes, so it is damaged", size)
		}
		buffer = slices.Grow(buffer[:0], size)[:size]
		switch _, err = io.ReadFull(in, buffer); {
		case err != nil:
		case field == 1:
			err = meta.Unmarshal(buffer)
		case field == 2:
			err = each(item{raw: buffer, protobuf: true})
		}
	}
	return meta, err
}

// readFieldHead also returns the size of the head itself.
func readFieldHead(in *bufio.Reader) (field byte, size, head int, err error) {
	tag, err := in.ReadByte()
	if err != nil {
		return 0, 0, 0, err
	}
	length, err := binary.ReadUvarint(in)
	return tag >> 3, int(min(length, math.MaxInt/2)), 1 + protowire.SizeVarint(length), err
}
