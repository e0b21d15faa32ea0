# Hands the packets for this container's address to one healthy node, whose kube-proxy knows the Service by it.
# Usage: service_balancer.pl NODES HEALTH_PORT [PROTOCOL,PUBLISHED_PORT,NODE_PORT]...
#
# Each line of the file NODES has the addresses of a node. No packet is rewritten, so the node sees the client's own
# address and answers it directly. Of Perl, it needs only what Debian's essential package has.
use strict;
use warnings;
use IO::Select;
use IO::Socket::IP;

my ($file, $health_port, @published) = @ARGV;
my ($LOCAL, $TO_NODE, $TRANSLATED) = (100, 100, 1);

sub family { $_[0] =~ /:/ ? '-6' : '-4' }

# The address stays the container's own, so that it answers ARP. These rules come before the one that says so.
sub divert {
    my @rules = (
        "add pref $LOCAL lookup local",
        "add pref 1 iif lo goto $LOCAL",
        "add pref 2 ipproto tcp sport $health_port goto $LOCAL",
        "add pref 2 fwmark $TRANSLATED goto $LOCAL",
        map({"add pref 3 ipproto $_ lookup $TO_NODE"} 6, 17, 132),
        'del pref 0',
    );
    system("ip $_[0] rule $_") == 0 or die "cannot set up the routing\n" for @rules;
}

# The engine may have translated a published port's packets, and then loses the answers that bypass this container.
# So these are translated once more, and come back the same way.
sub translate_published {
    my ($node) = @_;
    my @rules = map { sprintf "%s dport %d dnat to $node:%d;", split /,/ } @published;
    system('nft', "add table ip published; delete table ip published; table ip published {
        chain arriving { type nat hook prerouting priority -100; @rules }
        chain marking { type filter hook prerouting priority 0; ct status dnat meta mark set $TRANSLATED; }
        chain leaving { type nat hook postrouting priority 100; ct status dnat masquerade; }
    }") == 0 or die "cannot set up the published ports\n";
}

sub is_healthy {
    my ($address) = split ' ', $_[0];
    my $socket = IO::Socket::IP->new(PeerHost => $address, PeerPort => $health_port, Timeout => 1) or return;
    print $socket "GET /healthz HTTP/1.0\r\n\r\n";
    IO::Select->new($socket)->can_read(2) && (<$socket> // '') =~ m{^HTTP/\S+ 200};
}

$SIG{PIPE} = 'IGNORE';
my ($current, %diverted) = ('');
while (1) {
    open my $list, '<', $file or die "cannot read $file: $!\n";
    my @nodes = <$list>;
    # Connections end when the node changes, so the present one is tried first. With none healthy, it stays.
    @nodes = (grep({ $_ eq $current } @nodes), grep { $_ ne $current } @nodes);
    my $chosen = $nodes[0] // $current;
    for (@nodes) { $chosen = $_, last if is_healthy($_) }
    if ($chosen ne $current) {
        for my $address (split ' ', $chosen) {
            divert(family($address)) unless $diverted{family($address)}++;
            system('ip', family($address), qw(route replace default via), $address, 'table', $TO_NODE) == 0 or die;
            translate_published($address) if @published && family($address) eq '-4';
        }
        $current = $chosen;
    }
    sleep 1;
}
