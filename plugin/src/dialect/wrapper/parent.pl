# The process that forks every supervisor, and stays to reap them. A supervisor outlives its request,
# and the container's first process reaps no orphans, so each would otherwise be left a zombie.

use Socket;

# A plugin with another version of this program gets a parent of its own.
my $PARENT = "$ROOT/parent." . unpack '%32N*', $::program;

# Makes the command's folder. Gives the answer for the client, and then what to supervise.
sub claim {
  my ($id, $last, $umask, $variables, $input, $end) = unpack '(N/a)*', $_[0];
  $end eq 'end' or die "the command did not arrive whole\n";
  ($dir, $UMASK) = ("$ROOT/commands/$id", $umask);
  %ENV = unpack '(N/a)*', $variables;
  my ($job, $stdin) = unpack 'N/a a*', $input;
  my ($cwd, $timeout, $login, $count, @words) = split /\0/, $job, -1;
  chdir $cwd or return 'no-cwd';
  mkdir $dir;
  my $lock = take_lock("$dir/lock", LOCK_EX) or die "$dir: $!\n";
  store("$dir/in.0", $stdin);
  store("$dir/in.end", 1) if $last;
  my ($number, $slot) = (0);
  until ($slot = take_lock("$ROOT/slots/$number", LOCK_EX | LOCK_NB)) {
    $! == POSIX::EWOULDBLOCK() or die "$ROOT/slots: $!\n";
    $number++;
  }
  symlink $number, "$dir/slot";
  if (!symlink 'run', "$dir/fate") {
    unlink "$dir/in.0";
    return 'never';
  }
  my @argv = splice @words, 0, $count;
  return ('started', [$lock, $slot], $timeout, $login, \@argv, { PWD => $cwd, @words });
}

# Returns false if another request is starting one, or has.
sub start_parent {
  my $lock = take_lock("$PARENT.lock", LOCK_EX | LOCK_NB) or return;
  unlink $PARENT;
  my $listener;
  socket($listener, AF_UNIX, SOCK_STREAM, 0) && bind($listener, pack_sockaddr_un($PARENT))
    && listen($listener, 128) or die "$PARENT: $!\n";
  return 1 if fork // die "can't start a process: $!\n";
  detach('evermore-parent');
  chdir '/';
  @SIG{qw(PIPE HUP CHLD)} = ('IGNORE') x 3;
  while (accept my $client, $listener) {
    # After a failed fork the client gets no answer.
    next if fork // 1;
    close $_ for $listener, $lock;
    my ($answer, @command) = eval { claim(do { local $/; <$client> }) };
    syswrite $client, $answer // 'failed ' . $@ =~ s/\s+/ /gr;
    close $client;
    eval { supervise(@command) } if @command;
    last;
  }
  POSIX::_exit(0);
}

# Has the parent start this request's command, in this request's environment.
sub ask_parent {
  for (1 .. 500) {
    socket my $parent, AF_UNIX, SOCK_STREAM, 0 or die "can't make a socket: $!\n";
    if (connect $parent, pack_sockaddr_un($PARENT)) {
      my @parts = ($ask{id}, $ask{last}, $UMASK, pack('(N/a)*', %ENV), read_input(), 'end');
      my $message = pack '(N/a)*', @parts;
      substr $message, 0, syswrite($parent, $message) // die("$PARENT: $!\n"), '' while length $message;
      shutdown $parent, SHUT_WR;
      return <$parent> // die "can't start a process\n";
    }
    close $parent;
    start_parent() or select undef, undef, undef, 0.01;
  }
  die "can't reach $PARENT\n";
}
