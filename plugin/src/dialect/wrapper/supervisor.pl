# The process that owns one command in the sandbox. It outlives the request that started it, spools
# the output, passes on stdin and controls, and ends the whole tree at the deadline.

use strict;
use Fcntl qw(:flock F_SETFL O_NONBLOCK);
use MIME::Base64;
use POSIX ();

my $verb = shift;
my %ask = split /\0/, decode_base64(shift), -1;
my $ROOT = '/var/tmp/.evermore-sandbox';
my $dir = "$ROOT/commands/$ask{id}";
my $UMASK = umask 077;
my $SEGMENT_BYTES = 1 << 20;
my $SEGMENTS_AHEAD = 16;
my $GRACE_MS = 2000;
my @SIGNALS = qw(0 HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT
  CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS);

# Monotonic milliseconds, in steps of ten.
sub now { (POSIX::times())[0] * 10 }

sub slurp {
  open my $file, '<:raw', $_[0] or return undef;
  local $/;
  return scalar <$file>;
}

sub store {
  my ($path, $bytes) = @_;
  my $file;
  open($file, '>:raw', "$path~$$") && print($file $bytes) && close($file) && rename("$path~$$", $path)
    or die "$path: $!\n";
}

sub entries {
  opendir my $folder, $_[0] or return;
  return grep { !/^\.\.?$/ } readdir $folder;
}

sub remove {
  my ($folder) = @_;
  unlink map { "$folder/$_" } entries($folder);
  rmdir $folder;
}

sub take_lock {
  open my $file, '>>', $_[0] or return;
  return flock($file, $_[1]) ? $file : undef;
}

sub is_running { !take_lock("$_[0]/lock", LOCK_SH | LOCK_NB) && $! == POSIX::EWOULDBLOCK() }

# Orphans come to this process, so a child in a session of its own is still a descendant.
sub descendants {
  my (%children, %dead);
  for my $pid (grep { /^\d+$/ } entries('/proc')) {
    my ($state, $parent) = (slurp("/proc/$pid/stat") // '') =~ /.*\) (\S) (\d+)/s or next;
    push @{ $children{$parent} }, $pid;
    $dead{$pid} = $state eq 'Z';
  }
  my @found = ($$);
  for (my $i = 0; $i < @found; $i++) { push @found, @{ delete $children{ $found[$i] } // [] } }
  return grep { $_ > 1 && $_ != $$ && !$dead{$_} } @found;
}

sub login_environment {
  my $shell = open my $printed, '-|', 'bash', '-c', $_[0] or return;
  local $SIG{ALRM} = sub { kill 'TERM', $shell };
  alarm 10;
  local $/ = "\0";
  my %login;
  while (my $pair = <$printed>) {
    $pair =~ /^([^=]+)=(.*)\0/s or last;
    $login{$1} = $2;
  }
  alarm 0;
  %ENV = %login if %login;
}

sub become_command {
  my ($stdin, $stdout, $stderr, $login, $argv, $env) = @_;
  POSIX::setsid();
  umask $UMASK;
  $SIG{$_} = 'DEFAULT' for qw(HUP INT QUIT PIPE TERM CHLD);
  login_environment($login) if $login;
  # As root, tar would give the host's workspace to the host's user id, and git then refuse it.
  $ENV{TAR_OPTIONS} //= '--no-same-owner' if $> == 0;
  @ENV{ keys %$env } = values %$env;
  POSIX::dup2(fileno $stdin, 0);
  POSIX::dup2(fileno $stdout, 1);
  POSIX::dup2(fileno $stderr, 2);
  exec { $argv->[0] } @$argv;
  my $missing = $! == POSIX::ENOENT();
  syswrite $stderr, "$argv->[0]: " . ($missing ? 'command not found' : $!) . "\n";
  POSIX::_exit($missing ? 127 : 126);
}

my ($logged, $output_bytes) = (0, 0);

sub log_frame {
  my $frame = pack 'C N/a', @_;
  while (length $frame) {
    open my $log, '>>:raw', "$dir/log." . int($logged / $SEGMENT_BYTES) or die;
    my $written = syswrite $log, $frame, $SEGMENT_BYTES - $logged % $SEGMENT_BYTES or die;
    substr $frame, 0, $written, '';
    $logged += $written;
  }
}

# Reads each pipe that is ready, or only waits if `$keep` is undefined.
sub pump {
  my ($pipes, $stdin, $wait, $keep) = @_;
  my ($readable, $writable) = ('', '');
  vec($readable, fileno $_, 1) = 1 for defined $keep ? values %$pipes : ();
  vec($writable, fileno $stdin, 1) = 1 if $stdin;
  select($readable, $writable, undef, $wait) > 0 or return;
  for my $kind (grep { vec $readable, fileno $pipes->{$_}, 1 } sort keys %$pipes) {
    my $length = sysread($pipes->{$kind}, my $bytes, 1 << 20) // next;
    delete $pipes->{$kind} if !$length;
    next if !$length || !$keep;
    log_frame($kind, $bytes);
    $output_bytes += $length;
  }
}

my ($batch, $unsent) = (0, '');

# Writes what the pipe takes, and says whether it is to stay open. A batch that has been read stays
# as an empty file, so that a repeat of it is known.
sub pass_stdin {
  my ($pipe) = @_;
  while (!length $unsent && -e "$dir/in.$batch") {
    $unsent = slurp("$dir/in.$batch");
    truncate "$dir/in." . $batch++, 0;
  }
  return $batch < (slurp("$dir/in.end") // $batch + 1) if !length $unsent;
  my $written = syswrite($pipe, $unsent) // return $! != POSIX::EPIPE();
  substr $unsent, 0, $written, '';
  return 1;
}

# Gives the wait status, and whether the deadline came first.
sub watch {
  my ($child, $stdin, $pipes, $deadline) = @_;
  my ($control, $status, $ending, $timed_out) = (0);
  while (1) {
    while ((my $pid = waitpid -1, POSIX::WNOHANG()) > 0) { $status = $? if $pid == $child }
    last if defined $status && !($ending && descendants());
    while (!defined $status && (my $signal = slurp("$dir/control.$control"))) {
      kill $signal, -$child;
      $control++;
    }
    my $cancelled = -e "$dir/control.cancel";
    if (!$ending && ($cancelled || now() > $deadline)) {
      ($ending, $timed_out) = (now(), !$cancelled);
      my @tree = descendants();
      kill $_, @tree for qw(TERM CONT);
    }
    kill 'KILL', descendants() if $ending && now() > $ending + $GRACE_MS;
    # A process of another user's can't be ended, and must not hold back the result.
    last if defined $status && now() > $ending + 2 * $GRACE_MS;
    if ($stdin && !pass_stdin($stdin)) {
      close $stdin;
      undef $stdin;
      store("$dir/closed", '');
    }
    my $full = -e "$dir/log." . (int($logged / $SEGMENT_BYTES) - $SEGMENTS_AHEAD);
    pump($pipes, length $unsent && $stdin, %$pipes ? 0.02 : 0.005, $full ? undef : 1);
  }
  close $stdin if $stdin;
  pump($pipes, undef, 0, 1);
  return ($status, $timed_out);
}

# Small spools, which clients leave to save a request, go after five minutes; others after a day.
sub sweep {
  return if -e "$ROOT/swept" && time - (stat _)[9] < 60;
  store("$ROOT/swept", '');
  for my $folder (map { "$ROOT/commands/$_" } entries("$ROOT/commands")) {
    my $small = -e "$folder/log.0" && (-s _) <= 32 * 1024;
    remove($folder) if time - (stat $folder)[9] > ($small ? 300 : 86400) && !is_running($folder);
  }
  # Those of a client that died between staging and starting.
  my @stages = map { "/workspace/$_" } grep { /^\.evermore-stage-\w{24}$/ } entries('/workspace');
  remove($_) for grep { time - (lstat)[9] > 3600 && -d _ } @stages;
}

# Takes a name, leaves the session that started this process, and adopts its orphaned descendants.
sub detach {
  POSIX::setsid();
  open STDIN, '<', '/dev/null';
  open $_, '>', '/dev/null' for \*STDOUT, \*STDERR;
  $0 = $_[0];
  # prctl(PR_SET_CHILD_SUBREAPER, 1)
  syscall((POSIX::uname())[4] eq 'x86_64' ? 157 : 167, 36, 1, 0, 0, 0);
}

sub supervise {
  my ($locks, $timeout, @command) = @_;
  my $start = now();
  detach('evermore-supervisor');
  @SIG{qw(PIPE HUP CHLD)} = ('IGNORE', 'IGNORE', sub { });
  my (%pipes, @theirs, $stdin);
  pipe($theirs[0], $stdin) && pipe($pipes{1}, $theirs[1]) && pipe($pipes{2}, $theirs[2]) or return;
  my $child = fork // return;
  become_command(@theirs, @command) if !$child;
  close $_ for @theirs;
  chdir '/';
  fcntl $stdin, F_SETFL, O_NONBLOCK;
  my $recorded = eval {
    my ($status, $timed_out) = watch($child, $stdin, \%pipes, $start + $timeout);
    my $signal = $status & 127;
    my $how = $signal ? '"signal":"SIG' . ($SIGNALS[$signal] // $signal) . '"' : '"exitCode":' . ($status >> 8);
    log_frame(4, sprintf '{%s,"timedOut":%s,"outputBytes":%d,"durationMs":%d}',
      $how, $timed_out ? 'true' : 'false', $output_bytes, now() - $start);
    1;
  };
  # With a full disk nobody could learn of it, or hold it to its deadline.
  kill 'KILL', descendants() if !$recorded;
  eval { store("$dir/closed", '') };
  unlink map { "$dir/$_" } grep { /^(in|control)\./ } entries($dir);
  close $_ for @$locks;
  eval { sweep() };
  # Children in the background would die of a closed pipe.
  $SIG{CHLD} = 'IGNORE';
  pump(\%pipes, undef, undef, 0) while %pipes;
}
