package pveschema_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talosve/talosve/internal/lab/pveschema"
)

func TestCheck(t *testing.T) {
	const create = "POST /nodes/pve1/qemu vmid=100&"
	cases := map[string]string{
		create + "net0=virtio=02:00:00:00:00:01,bridge=vmbr0,firewall=true&scsi30=local-lvm:4": "",
		"DELETE /api2/json/nodes/pve1/storage/local/content/local:import/a.qcow2 ":             "",
		"GET /nodes/pve1/qemu/100/status/current ":                                             "",
		"GET /nodes/pve1/qemu/99/status/current ":                                              "vmid",
		"GET /nodes/pve1/nothing ":                                                             "no such endpoint",
		"POST /nodes/pve1/qemu name=a":                                                         "vmid: property is missing",
		create + "net0=virtio,tag=0":                                                           "minimum value of 1",
		create + "scsi31=local-lvm:4":                                                          "not defined in schema",
		create + "virtio0=local-lvm:4,ssd=1":                                                   "ssd: property is not defined",
		create + "onboot=true":                                                                 "type check ('boolean')",
		create + "name=a_b":                                                                    "DNS name",
		create + "ipconfig0=gw=192.0.2.1":                                                      "requires this property",
	}
	for _, version := range []string{"8.4", "9.2"} {
		schema := pveschema.ForTest(t, version)
		for request, want := range cases {
			words := strings.Split(request, " ")
			params, err := url.ParseQuery(words[2])
			require.NoError(t, err)
			if err := schema.Check(words[0], words[1], params); want == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, want, request)
			}
		}
	}
}
