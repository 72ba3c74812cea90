// Command talos stands in for as much of the Talos API as talosctl reboot uses, and reboots the lab's nodes.
// It is a module of its own, so that Talos' dependencies stay out of the other tests'.
//
//	talos LAB_SCRIPT DIR
//
// DIR has tls.crt and tls.key for 127.0.0.1. A node comes back unhealthy if DIR has a file NODE.unhealthy.
package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/emptypb"
)

const actor = "reboot"

type server struct {
	machine.UnimplementedMachineServiceServer
	lab, dir string
	back     chan error // One node reboots at a time.

	mu    sync.Mutex
	boots map[string]int
}

func main() {
	s := &server{lab: os.Args[1], dir: os.Args[2], back: make(chan error, 1), boots: map[string]int{}}
	cert, err := tls.LoadX509KeyPair(s.dir+"/tls.crt", s.dir+"/tls.key")
	if err != nil {
		log.Fatal(err)
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:50000")
	if err != nil {
		log.Fatal(err)
	}
	api := grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(&cert)))
	machine.RegisterMachineServiceServer(api, s)
	log.Fatal(api.Serve(listener))
}

// node is the lab's name for the address that the request is for.
func node(ctx context.Context) string {
	address := slices.Concat(metadata.ValueFromIncomingContext(ctx, "node"), metadata.ValueFromIncomingContext(ctx, "nodes"))[0]
	return "node-" + address[len(address)-1:]
}

func (*server) Version(context.Context, *emptypb.Empty) (*machine.VersionResponse, error) {
	return &machine.VersionResponse{Messages: []*machine.Version{{Version: &machine.VersionInfo{Tag: "v1.12.6"}}}}, nil
}

// Read gives the boot ID, whatever the path.
func (s *server) Read(_ *machine.ReadRequest, stream grpc.ServerStreamingServer[common.Data]) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return stream.Send(&common.Data{Bytes: fmt.Appendf(nil, "boot-%d\n", s.boots[node(stream.Context())])})
}

func (s *server) Reboot(ctx context.Context, _ *machine.RebootRequest) (*machine.RebootResponse, error) {
	name := node(ctx)
	go func() {
		reboot := exec.CommandContext(context.WithoutCancel(ctx), s.lab, "reboot", name)
		reboot.Stderr = os.Stderr
		err := reboot.Run()
		if _, missing := os.Stat(filepath.Join(s.dir, name+".unhealthy")); missing == nil {
			err = errors.New("etcd is not healthy")
		}
		s.mu.Lock()
		s.boots[name]++
		s.mu.Unlock()
		s.back <- err
	}()
	return &machine.RebootResponse{Messages: []*machine.Reboot{{ActorId: actor}}}, nil
}

func (s *server) Events(_ *machine.EventsRequest, stream grpc.ServerStreamingServer[machine.Event]) error {
	if err := stream.Send(&machine.Event{}); err != nil { // The client waits for this to know that the stream is open.
		return err
	}
	for {
		var event proto.Message = &machine.MachineStatusEvent{Stage: machine.MachineStatusEvent_RUNNING, Status: &machine.MachineStatusEvent_MachineStatus{Ready: true}}
		select {
		case <-stream.Context().Done():
			return nil
		case err := <-s.back:
			if err != nil {
				event = &machine.SequenceEvent{Sequence: "boot", Error: &common.Error{Message: err.Error()}}
			}
		}
		value, err := proto.Marshal(event)
		data := &anypb.Any{TypeUrl: "talos/runtime/" + string(proto.MessageName(event)), Value: value}
		if err := errors.Join(err, stream.Send(&machine.Event{Data: data, ActorId: actor})); err != nil {
			return err
		}
	}
}
