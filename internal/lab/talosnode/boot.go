package talosnode

import (
	"cmp"
	"time"

	"github.com/google/uuid"
	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"

	"github.com/talosve/talosve/internal/lab/sim"
)

// session is one boot.
type session struct {
	BootID string    `json:"bootID"`
	Image  sim.Image `json:"image"`
	// Hung and Sick are the work of traps, or of an empty disk.
	Hung bool `json:"hung,omitempty"`
	Sick bool `json:"sick,omitempty"`
	// Warm is the boot of a node that has joined before.
	Warm bool `json:"warm,omitempty"`

	UpAt time.Time `json:"upAt"`
	Up   bool      `json:"up,omitempty"`
	// Configured is false in maintenance mode, which ends at ConfigureAt.
	Configured  bool      `json:"configured,omitempty"`
	ConfigureAt time.Time `json:"configureAt,omitzero"`
	StartAt     time.Time `json:"startAt,omitzero"`
	Started     bool      `json:"started,omitempty"`
	// Trusted means that the Talos API has its certificate.
	Trusted bool `json:"trusted,omitempty"`
	// APIAt is when the Talos API is back from a restart.
	APIAt time.Time `json:"apiAt,omitzero"`

	// Active is the config in effect, when that is not the stored one.
	Active             *document `json:"active,omitempty"`
	ConfigVersion      int       `json:"configVersion,omitempty"`
	RebootingForConfig bool      `json:"rebootingForConfig,omitempty"`
	// FromDisk holds until a config is stored, and StoredVersion counts those.
	FromDisk      bool `json:"fromDisk,omitempty"`
	StoredVersion int  `json:"storedVersion,omitempty"`
	// Trial is set while a config is being tried.
	Trial *trial `json:"trial,omitempty"`
	// AtBoot is what the first config of this boot fixed.
	AtBoot *bootSettings `json:"atBoot,omitempty"`

	Links    []link      `json:"links,omitempty"`
	Volumes  []volume    `json:"volumes,omitempty"`
	Etcd     etcdService `json:"etcd,omitzero"`
	Pods     []staticPod `json:"pods,omitempty"`
	Kubelet  kubelet     `json:"kubelet,omitzero"`
	Sequence *sequence   `json:"sequence,omitempty"`
	// Pulled are the installers in containerd, by instance and reference.
	Pulled map[string]sim.Image `json:"pulled,omitempty"`
	// Manifests is the digest of the bootstrap manifests that were last created.
	Manifests string `json:"manifests,omitempty"`

	// Connections are other machines' lasting ones, each with the caller's boot ID.
	Connections map[string]string `json:"connections,omitempty"`

	installing bool
	// replyBy is until when a config spares the connection on which it came.
	replyBy time.Time
}

type trial struct {
	Until time.Time `json:"until"`
	// Before is nil if the stored config was in effect.
	Before *document `json:"before,omitempty"`
}

// The shares of the profile's Restart after which a node that has joined before
// has Talos running, and its API server.
const (
	warmBootShare = 0.6
	warmAPIShare  = 0.2
)

func share(d time.Duration, part float64) time.Duration { return time.Duration(float64(d) * part) }

// boot starts a session, in which Talos runs no sooner than after least.
func (m *Machine) boot(least time.Duration) {
	if m.Disk.Untried && m.Disk.Previous != nil && m.trapped(RollsBack, *m.Disk.Image) {
		m.Disk.Image, m.Disk.Previous = m.Disk.Previous, nil
	}
	m.Disk.Untried = false

	s := &session{BootID: uuid.NewString(), Image: m.Hardware.Image, Configured: m.Disk.Config != nil}
	if m.Disk.Image != nil {
		s.Image = *m.Disk.Image
	}
	s.FromDisk = s.Configured
	profile := m.fleet.world.Profile
	s.Warm = s.Configured && m.Disk.Ephemeral.Joined
	if s.Warm {
		s.UpAt = time.Now().Add(max(least, share(profile.Restart, warmBootShare)))
		s.StartAt = s.UpAt
	} else {
		s.UpAt = time.Now().Add(max(least, profile.Boot))
		s.StartAt = s.UpAt.Add(profile.Configure)
	}
	m.Session = s
	m.Boots++
	m.configure()
	s.Hung = m.unbootable() || m.trapped(NeverBoots, s.Image)
	s.Sick = m.trapped(NeverReady, s.Image)
	m.settle()
}

func (m *Machine) unbootable() bool {
	return m.Session.Image.Version == "" || m.Disk.Image == nil && !m.bootsFromNetwork()
}

// ending is the way in which a session ends.
type ending struct {
	// verb completes "the machine was".
	verb string
	// abrupt gives the kubelet no time to say so.
	abrupt   bool
	injected bool
}

func (m *Machine) halt(how ending) {
	if m.Session == nil {
		return
	}
	if m.drained() {
		m.Drains++
	}
	why := m.judgeEnding(how)
	m.stopKubelet(how.abrupt)
	m.stopClocks()
	m.Session = nil
	m.settleAfter(why)
}

// wipe names what is erased.
type wipe struct {
	State     bool `json:"state,omitempty"`
	Ephemeral bool `json:"ephemeral,omitempty"`
	Disk      bool `json:"disk,omitempty"`
}

// wipe erases parts of the disk of a machine that is off.
func (m *Machine) wipe(w wipe) {
	c := m.cluster
	if w.Ephemeral || w.Disk {
		m.judgeDataLoss()
		m.Disk.Ephemeral = ephemeral{}
	}
	if w.State || w.Disk {
		m.Disk.Config, m.Settings = nil, nil
		m.joinCluster()
	}
	if w.Disk {
		m.Disk = systemDisk{}
	}
	if c != nil && len(c.machines) > 0 {
		c.dropAbandonedStores()
	}
}

// activeConfig is nil in maintenance mode.
func (m *Machine) activeConfig() *document {
	switch {
	case m.Session == nil || !m.Session.Configured:
		return nil
	case m.Session.Active != nil:
		return m.Session.Active
	default:
		return m.Disk.Config
	}
}

// configure derives the machine's settings from its hardware and active config.
func (m *Machine) configure() {
	s := m.Session
	var cfg config.Provider
	if doc := m.activeConfig(); doc != nil {
		var err error
		if cfg, err = doc.parse(); err != nil {
			// Only a damaged lab file gets here; Talos would ask for a new config.
			cfg, s.Configured = nil, false
		}
	}
	s.Links = keepLeases(m.wire(cfg), s.Links)
	m.takeLeases()
	if cfg == nil {
		return
	}
	if s.AtBoot == nil {
		s.AtBoot = m.readBootSettings(cfg)
	}
	m.Settings = m.readSettings(cfg)
	s.Volumes = m.provision(cfg)
	m.joinCluster()
	if ca := cfg.Machine().Security().IssuingCA(); ca != nil && len(ca.Key) > 0 {
		m.cluster.Issuer = &keyPair{Certificate: ca.Crt, Key: ca.Key}
	}
}

// advance takes the steps of a boot whose time has come.
func (m *Machine) advance() {
	s := m.Session
	if s == nil || s.Hung || m.Frozen {
		return
	}
	s.Up = s.Up || m.due(s.UpAt)
	if !s.Configured && !s.ConfigureAt.IsZero() && m.due(s.ConfigureAt) {
		m.takeFirstConfig()
	}
	if !s.Up || !s.Configured {
		return
	}
	if s.Trial != nil && m.due(s.Trial.Until) {
		s.Active, s.Trial = s.Trial.Before, nil
		s.ConfigVersion++
		m.configure()
	}
	stalled := s.AtBoot.MissingDisk != "" || m.Disk.Image == nil
	s.Started = s.Started || !stalled && m.due(s.StartAt)
	m.startKubelet()
}

// takeFirstConfig ends maintenance mode. A disk image needs no reboot for that.
func (m *Machine) takeFirstConfig() {
	s := m.Session
	s.Configured, s.StartAt = true, s.ConfigureAt.Add(m.fleet.world.Profile.Configure-replyTime)
	s.APIAt = time.Now().Add(replyTime)
	m.configure()
	if m.Disk.Image == nil && s.Configured {
		m.launch(sequence{Stage: runtime.MachineStageInstalling, Install: m.firstInstall()})
	}
}

// firstInstall is nil when the config names no disk or image that exists.
func (m *Machine) firstInstall() *sim.Image {
	cfg, err := m.Disk.Config.parse()
	if err != nil {
		return nil
	}
	install := cfg.Machine().Install()
	selector, _ := install.DiskMatchExpression()
	if _, found := m.findDisk(install.Disk()); !found && selector == nil {
		return nil
	}
	reference := cmp.Or(install.Image(), stockInstaller+m.Session.Image.Version)
	image, err := m.fleet.installer(reference)
	if err != nil || m.unpublished(reference) {
		return nil
	}
	return &image
}
