# Carries TCP connections over standard input and output. link.rs is the other end, and describes the frames.
# Usage: relay.pl WINDOW SILENCE [PORT [ADDRESS]]
#
# With a PORT, it passes on whatever connects to that, and with an ADDRESS only what connects from it to itself.
# It needs only what Debian's essential package of Perl has.
use strict;
use warnings;
use IO::Select;
use IO::Socket::IP;
use Socket qw(IPPROTO_TCP SHUT_WR SOMAXCONN SO_KEEPALIVE TCP_NODELAY);

my ($window, $silence, $port, $only) = @ARGV;
my (%streams, $last_id);
my $unparsed = '';
$SIG{PIPE} = 'IGNORE';
$| = 1;

sub tell_peer { print pack 'N/a', pack 'a N a*', $_[0], $_[1], $_[2] // '' }

# A predecessor whose peer was just killed takes a moment to notice.
sub listener {
    for (1 .. 100) {
        for my $address ($only // ('::', '0.0.0.0')) {
            my %options = (LocalHost => $address, LocalPort => $port, V6Only => 0, ReuseAddr => 1, Listen => SOMAXCONN);
            my $socket = IO::Socket::IP->new(%options) or next;
            $socket->blocking(0);
            return $socket;
        }
        select undef, undef, undef, 0.05;
    }
    die "another daemon has its port $port\n";
}

sub adopt {
    my ($id, $socket) = @_;
    return tell_peer('C', $id) unless $socket;
    $socket->blocking(0);
    $socket->setsockopt(IPPROTO_TCP, TCP_NODELAY, 1);
    # A container that vanishes closes nothing, and the peer's own probes get no further than its end of the link.
    $socket->sockopt(SO_KEEPALIVE, 1);
    $socket->setsockopt(IPPROTO_TCP, $_, 5) for $^O eq 'linux' ? (Socket::TCP_KEEPIDLE(), Socket::TCP_KEEPINTVL()) : ();
    $streams{$id} = {id => $id, socket => $socket, credit => $window, unsent => '', unreported => 0, reads => 1};
}

sub drop { tell_peer('C', $_[0]{id}); delete $streams{$_[0]{id}} }

sub read_peer {
    sysread STDIN, $unparsed, 1 << 17, length $unparsed or exit;
    alarm $silence;
    while (length $unparsed >= 4 && length $unparsed >= 4 + unpack 'N', $unparsed) {
        my ($kind, $id, $payload) = unpack 'x4 a N a*', substr $unparsed, 0, 4 + unpack('N', $unparsed), '';
        tell_peer('P', 0) if $kind eq 'P';
        adopt($id, scalar IO::Socket::IP->new(PeerAddr => $payload, Timeout => 2)) if $kind eq 'O';
        my $stream = $streams{$id} or next;
        $stream->{unsent} .= $payload if $kind eq 'D';
        $stream->{credit} += unpack 'N', $payload if $kind eq 'W';
        $stream->{ends} = 1 if $kind eq 'E';
        @$stream{qw(closes reads)} = (1, 0) if $kind eq 'C';
    }
}

sub read_socket {
    my ($stream) = @_;
    my $count = sysread $stream->{socket}, my $data, $stream->{credit} < 1 << 16 ? $stream->{credit} : 1 << 16;
    return $!{EAGAIN} || drop($stream) unless defined $count;
    $stream->{credit} -= $count;
    $stream->{reads} = $count > 0;
    tell_peer($count ? 'D' : 'E', $stream->{id}, $data);
}

sub write_socket {
    my ($stream) = @_;
    if (length $stream->{unsent}) {
        my $count = syswrite $stream->{socket}, $stream->{unsent};
        return $!{EAGAIN} || drop($stream) unless defined $count;
        substr $stream->{unsent}, 0, $count, '';
        if (($stream->{unreported} += $count) >= $window / 4) {
            tell_peer('W', $stream->{id}, pack 'N', $stream->{unreported});
            $stream->{unreported} = 0;
        }
    }
    return if length $stream->{unsent};
    $stream->{socket}->shutdown(SHUT_WR) if delete $stream->{ends};
    delete $streams{$stream->{id}} if $stream->{closes};
}

my $listener = $port && listener();
tell_peer('P', 0);
alarm $silence;
while (1) {
    my $reading = IO::Select->new([\*STDIN], $listener ? [$listener] : ());
    my $writing = IO::Select->new;
    for my $stream (values %streams) {
        $reading->add([$stream->{socket}, $stream]) if $stream->{reads} && $stream->{credit};
        $writing->add($stream->{socket}) if length $stream->{unsent};
    }
    my ($readable) = IO::Select->select($reading, $writing, undef);
    for (@{$readable // []}) {
        my ($handle, $stream) = @$_;
        if ($stream) {
            read_socket($stream) if $stream->{reads};
        } elsif ($handle == \*STDIN) {
            read_peer();
        } elsif (my $socket = $handle->accept) {
            # A node routes its loopback's addresses, so a neighbour could reach them.
            next if $only && ($socket->peerhost // '') ne $only;
            tell_peer('O', ++$last_id);
            adopt($last_id, $socket);
        }
    }
    write_socket($_) for grep { length $_->{unsent} || $_->{ends} || $_->{closes} } values %streams;
}
