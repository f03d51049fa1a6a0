# shellcheck shell=bash
monitored perl - <<'PERL'
use strict;
use File::Temp 'tempfile';
use POSIX 'strftime';
my %lengths;
$lengths{length $_ ** 2}++ for 1 .. 50000;
print "$_ $lengths{$_}\n" for sort keys %lengths;
my ($scratch) = tempfile(DIR => '.', UNLINK => 1);
print $scratch rand, time, keys %lengths;
open my $log, '>>', 'log' or die $!;
print $log strftime('%F', gmtime 0), `echo child`;
PERL
