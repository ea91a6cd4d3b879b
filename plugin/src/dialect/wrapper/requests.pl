# The sandbox's side of the wrapper: one short request, answered in lines that `reply.rs` reads.
# It uses only what comes with Ubuntu's `perl`, which git depends on. Whole-line comments and
# indentation are removed before it is sent, and `supervisor.pl` and `parent.pl` go in front of it.
#
# A command has a folder:
#   lock       held from its start until its exit record is written
#   fate       a link to `run` or `never`, made once, so that a late start can be ruled out
#   slot       the number of the session in which to follow it
#   log.N      its output as frames, in segments that go once the client is past them
#   in.N       batches of stdin; in.end says how many there are
#   closed     there once nothing reads stdin
#   control.N  the name of a signal to send; control.cancel ends the tree

my $LINE_BYTES = 3072;
my @BRANDS = qw(evermore paperclip);

sub tell_client { print '@', join(' ', @_), "\n" }

sub finish {
  tell_client(@_) if @_;
  tell_client('end');
  exit 0;
}

# A request revives a destroyed sandbox with an empty disk, so the disk must say whose it is. A
# client that knows no marker takes the sandbox up if the folder `witness` is there.
sub check_lease {
  if (!$ask{marker} && $ask{witness} && -d $ask{witness}) {
    mkdir $_ for $ROOT, "$ROOT/commands", "$ROOT/slots";
    symlink "$ask{id}$ask{workspace}", "$ROOT/lease" or -l "$ROOT/lease" or die "$ROOT: $!\n";
  }
  my ($marker, $workspace) = (readlink("$ROOT/lease") // '') =~ m{^(\w+)(/.*)}s;
  if ($marker && (!$ask{marker} || $ask{marker} eq $marker)) {
    # What a resume on the 0.1 bridge looks for; see `sleep.rs`.
    -s or eval { store($_, '{}') } for map { "$ROOT/.$_-lease.json" } @BRANDS;
    return ($marker, $workspace);
  }
  my $acquired = grep { -e "$ask{workspace}/.$_-lease.json" } @BRANDS;
  finish('replaced') if $marker || $acquired;
  finish(!$ask{marker} && entries('/workspace') ? 'unmarked' : 'lost');
}

sub read_input {
  my $input;
  if ($ask{staged}) {
    $input = slurp($ask{staged});
    remove($ask{stage});
  } else {
    $input = decode_base64($ask{inline} // do { local $/; <STDIN> } // '');
  }
  length($input // '') == $ask{length} or die "the command's input did not arrive whole\n";
  return $input;
}

sub send_log {
  my ($offset, $limit) = ($ask{offset}, $ask{offset} + $ask{budget});
  my $until = now() + $ask{window};
  utime undef, undef, $dir;
  for (my $n = int($offset / $SEGMENT_BYTES) - 1; $n >= 0 && unlink "$dir/log.$n"; $n--) { }
  for (my $pause = 0.002; ; $pause *= $pause < 0.02 ? 1.5 : 1) {
    # Asked first, so that all the output of a command that is over is there to read.
    my $running = is_running($dir);
    if (!$running) {
      symlink 'never', "$dir/fate";
      finish('never') if readlink("$dir/fate") eq 'never';
    }
    while ($offset < $limit && open my $log, '<:raw', "$dir/log." . int($offset / $SEGMENT_BYTES)) {
      sysseek $log, $offset % $SEGMENT_BYTES, 0;
      my $length = sysread $log, my $bytes, $LINE_BYTES or last;
      tell_client('data', $offset, $length, encode_base64($bytes, ''));
      $until = now() + $ask{gather} if $until > now() + $ask{gather};
      ($offset, $pause) = ($offset + $length, 0.002);
    }
    finish($offset < $limit ? ('over', $offset) : ()) if !$running;
    finish('slot', readlink("$dir/slot") // 0) if $offset >= $limit || now() >= $until;
    select undef, undef, undef, $pause;
  }
}

my %verbs = (
  prepare => sub {
    my ($marker, $workspace) = @_;
    if ($ask{path} && !-d $ask{path}) {
      umask $UMASK;
      my $path = '';
      -d ($path .= "/$_") or mkdir $path or -d $path or die "can't create $path: $!\n"
        for grep { length } split m{/}, $ask{path};
    }
    finish('lease', $marker, encode_base64($workspace, ''));
  },
  # The bridge would create the file for all to read.
  stage => sub {
    mkdir $ask{stage};
    open my $file, '>', $ask{staged} or die "$ask{staged}: $!\n";
  },
  start => sub {
    my $answer = ask_parent();
    finish($answer) if $answer ne 'started';
    tell_client('started');
    send_log();
  },
  follow => sub {
    mkdir $dir;
    send_log();
  },
  feed => sub {
    my ($bytes, $batch) = (read_input(), "$dir/in.$ask{number}");
    store($batch, $bytes) if -d $dir && !-e $batch;
    store("$dir/in.end", $ask{number} + 1) if -d $dir && $ask{last};
    if (-e "$dir/closed" || !is_running($dir)) {
      unlink $batch;
      finish('closed');
    }
    my $waiting = 0;
    for (my $n = $ask{number}; $n >= 0 && -e "$dir/in.$n"; $n--) { $waiting += -s _ || last }
    finish('waiting', $waiting);
  },
  control => sub { store("$dir/control.$ask{number}", $ask{action}) if -d $dir },
  forget => sub {
    remove($ask{stage}) if $ask{stage};
    remove($dir) if $ask{all};
  },
);

$| = 1;
# A profile may have printed half a line.
print "\n";
eval { $verbs{$verb}->(check_lease()); 1 } or finish('failed', $@ =~ s/\s+/ /gr);
finish();
