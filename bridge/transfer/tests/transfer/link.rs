//! Joins the two ends by pipes, and watches what passes.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::path::Path;

use bridge_transfer::{Error, Format, Kind, Limits, Mapping, Progress, Totals, pull, push, serve};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Push,
    Pull,
}

pub const BOTH_WAYS: [Way; 2] = [Way::Push, Way::Pull];

pub fn map(kind: Kind, source: impl AsRef<Path>, target: impl AsRef<Path>) -> Mapping {
    let source = source.as_ref().into();
    let target = target.as_ref().into();
    Mapping { source, target, kind, ..Mapping::default() }
}

pub struct Run {
    pub result: Result<Totals, Error>,
    pub to_sandbox: Vec<u8>,
    pub from_sandbox: Vec<u8>,
    pub round_trips: usize,
}

impl Run {
    pub fn wire_bytes(&self) -> usize {
        self.to_sandbox.len() + self.from_sandbox.len()
    }

    #[track_caller]
    pub fn fails_with(self, words: &str) -> Error {
        let error = self.result.unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        error
    }
}

struct Tap<'a, T> {
    pipe: T,
    seen: &'a mut Vec<u8>,
    flushes: &'a mut usize,
}

impl Read for Tap<'_, PipeReader> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.pipe.read(buffer).inspect(|&count| self.seen.extend(&buffer[..count]))
    }
}

impl Write for Tap<'_, PipeWriter> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pipe.write(bytes).inspect(|&count| self.seen.extend(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        *self.flushes += 1;
        Ok(())
    }
}

impl Way {
    #[track_caller]
    pub fn copy(self, mapping: &Mapping) -> Totals {
        self.run(mapping).result.unwrap()
    }

    pub fn run(self, mapping: &Mapping) -> Run {
        self.run_all(std::slice::from_ref(mapping), Limits::default(), &mut |_| {})
    }

    pub fn run_all(
        self,
        mappings: &[Mapping],
        limits: Limits,
        progress: &mut dyn FnMut(Progress),
    ) -> Run {
        let (stdin, to_stdin) = io::pipe().unwrap();
        let (from_stdout, stdout) = io::pipe().unwrap();
        let sandbox = std::thread::spawn(move || serve(stdin, stdout));
        let mut to_sandbox = Vec::new();
        let mut from_sandbox = Vec::new();
        let mut round_trips = 0;
        let reader = Tap { pipe: from_stdout, seen: &mut from_sandbox, flushes: &mut 0 };
        let writer = Tap { pipe: to_stdin, seen: &mut to_sandbox, flushes: &mut round_trips };
        let result = match self {
            Self::Push => push(mappings, Format::Parts, reader, writer, progress),
            Self::Pull => pull(mappings, Format::Parts, limits, reader, writer, progress),
        };
        let served = sandbox.join().unwrap();
        assert!(result.is_err() || served.is_ok(), "{served:?}");
        Run { result, to_sandbox, from_sandbox, round_trips }
    }
}
