# Succeeds once the cluster's DNS answers this node as it would a pod, and fails after five seconds.
use strict;
use IO::Select;
use IO::Socket::IP;

# Only kubeadm's nodes say what their pods are told.
open my $file, '<', '/var/lib/kubelet/config.yaml' or exit 0;
my $config = join '', <$file>;
my ($server) = $config =~ /^clusterDNS:\s*-\s*["']?([[:xdigit:].:]+)/m or exit 0;
my ($domain) = $config =~ /^clusterDomain:\s*["']?([\w.-]+)/m or exit 0;
my $query = pack('n6', 1, 0x100, 1, 0, 0, 0) . pack('(C/a)*', split(/\./, "kubernetes.default.svc.$domain"), '');
$query .= pack 'n2', 1, 1;

# Each query needs a socket of its own: the kernel remembers where the first packet of a flow went, even if nowhere.
my $asked = IO::Select->new;
for (1 .. 50) {
    my $socket = IO::Socket::IP->new(PeerHost => $server, PeerPort => 53, Proto => 'udp', GetAddrInfoFlags => 0);
    $asked->add($socket) if $socket && $socket->send($query);
    my @heard = $asked->can_read(0.1);
    for my $heard (@heard) {
        my $reply = '';
        $heard->recv($reply, 512);
        exit 0 if length $reply >= 4 && (vec($reply, 3, 8) & 15) == 0;
        $asked->remove($heard);
    }
    select undef, undef, undef, 0.1 if @heard || !$asked->count;
}
exit 1;
