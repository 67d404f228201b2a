package talosnode

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// A unary reply has one entry in its messages field for each node. Each entry,
// and each message of a stream, names its node in a metadata field.
const (
	messagesField = "messages"
	metadataField = "metadata"
)

// gather calls every target and merges the replies.
func (r route) gather(call func(target string) (any, error)) (any, error) {
	replies := make([]proto.Message, len(r.targets))
	failures := make([]error, len(r.targets))
	var calls sync.WaitGroup
	for i, target := range r.targets {
		calls.Go(func() {
			reply, err := call(target)
			if replies[i], _ = reply.(proto.Message); err != nil {
				replies[i], failures[i] = r.failureReply(target, err)
			} else {
				sign(replies[i].ProtoReflect(), &common.Metadata{Hostname: target})
			}
		})
	}
	calls.Wait()
	for i, reply := range replies {
		if failures[i] != nil {
			return nil, failures[i]
		}
		if i > 0 {
			proto.Merge(replies[0], reply)
		}
	}
	return replies[0], nil
}

// failureReply is an otherwise empty reply that carries one node's error.
func (r route) failureReply(target string, failure error) (proto.Message, error) {
	name := protoreflect.FullName(strings.ReplaceAll(strings.TrimPrefix(r.method, "/"), "/", "."))
	descriptor, err := protoregistry.GlobalFiles.FindDescriptorByName(name)
	if err != nil {
		return nil, err
	}
	method, ok := descriptor.(protoreflect.MethodDescriptor)
	if !ok {
		return nil, fmt.Errorf("%s is not a method", name)
	}
	output, err := protoregistry.GlobalTypes.FindMessageByName(method.Output().FullName())
	if err != nil {
		return nil, err
	}
	reply := output.New()
	if field := reply.Descriptor().Fields().ByName(messagesField); field != nil {
		reply.Mutable(field).List().AppendMutable()
	}
	sign(reply, &common.Metadata{Hostname: target, Error: failure.Error(), Status: status.Convert(failure).Proto()})
	return reply.Interface(), nil
}

func (r route) sendFailure(stream grpc.ServerStream, target string, failure error) error {
	reply, err := r.failureReply(target, failure)
	if err != nil {
		return err
	}
	return stream.SendMsg(reply)
}

func sign(message protoreflect.Message, signature *common.Metadata) {
	fields := message.Descriptor().Fields()
	if field := fields.ByName(metadataField); field != nil {
		message.Set(field, protoreflect.ValueOfMessage(signature.ProtoReflect()))
	} else if field := fields.ByName(messagesField); field != nil {
		for entries, i := message.Get(field).List(), 0; i < entries.Len(); i++ {
			sign(entries.Get(i).Message(), signature)
		}
	}
}

// sharedStream keeps what the client sent, for the targets that come later.
type sharedStream struct {
	grpc.ServerStream
	received []proto.Message
}

// streamBranch is one target's view of a stream.
type streamBranch struct {
	*sharedStream
	ctx context.Context
	// hostname is set when the stream fans out.
	hostname string
	muted    bool
	read     int
}

func (b *streamBranch) Context() context.Context { return b.ctx }

func (b *streamBranch) RecvMsg(into any) error {
	message, ok := into.(proto.Message)
	if !ok || b.hostname == "" {
		return b.ServerStream.RecvMsg(into)
	}
	if b.read < len(b.received) {
		proto.Merge(message, b.received[b.read])
	} else {
		if err := b.ServerStream.RecvMsg(into); err != nil {
			return err
		}
		b.received = append(b.received, proto.Clone(message))
	}
	b.read++
	return nil
}

func (b *streamBranch) SendMsg(reply any) error {
	if b.muted {
		return nil
	}
	if message, ok := reply.(proto.Message); ok && b.hostname != "" {
		sign(message.ProtoReflect(), &common.Metadata{Hostname: b.hostname})
	}
	return b.ServerStream.SendMsg(reply)
}
