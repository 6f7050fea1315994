//! Stacks: their size, their guards, the report of an overflow, and their return to the kernel.

mod support;

use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::process::Output;
use std::{fs, io, ptr, thread};

use coloop::{Builder, co_create, co_resume, co_yield_ct, run, sleep, spawn, yield_now};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use support::*;

/// Recurses until it has used `bytes` of stack.
fn use_stack(bytes: usize) -> usize {
    fn descend(floor: usize) -> usize {
        let frame = black_box([0_u8; 256]);
        if frame.as_ptr().addr() > floor {
            descend(floor) + usize::from(black_box(&frame)[0])
        } else {
            1
        }
    }
    descend(black_box(&raw const bytes).addr().saturating_sub(bytes))
}

fn local_address() -> *mut u8 {
    let mut local = 0;
    black_box(&raw mut local)
}

fn fault() {
    // SAFETY: none; it must fault.
    unsafe { black_box(ptr::dangling_mut::<u8>()).write_volatile(1) }
}

fn overflow() {
    use_stack(usize::MAX);
}

#[track_caller]
fn assert_died(output: Output, signal: i32, parts: &[&str]) {
    let errors = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.signal(), Some(signal), "{errors}");
    parts.iter().for_each(|part| assert_contains(&errors, part));
}

fn status_kib(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap()
}

fn mappings() -> usize {
    fs::read_to_string("/proc/self/maps").unwrap().lines().count()
}

/// Makes this thread's `madvise` refuse `MADV_GUARD_INSTALL`, as Linux before 6.13 does.
fn refuse_guard_markers() {
    let step = |code: u32, k: u32, skip_unless: u8| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_unless,
        k,
    };
    let (load, test) = (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, libc::BPF_JMP | libc::BPF_JEQ);
    let mut filter = [
        step(load, 0, 0), // The number of the system call.
        step(test, libc::SYS_madvise as u32, 3),
        step(load, 32, 0), // Its third argument.
        step(test, 102, 1),
        step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EINVAL as u32, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: `program` points to its filter.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize), 0);
        assert_eq!(
            libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &program),
            0
        );
    }
}

#[test]
fn every_stack_has_the_size_asked_for() {
    for size in [32 << 10, 100_000, 256 << 10, 8 << 20] {
        run(|| {
            // Enough at once to meet every colour, with a margin for the frames below ours.
            let body = move || (yield_now(), use_stack(size - 6000)).1;
            let tasks: Vec<_> =
                (0..40).map(|_| Builder::new().stack_size(size).spawn(body).unwrap()).collect();
            assert!(tasks.into_iter().all(|task| task.join().unwrap() == 1));
        });
    }
    assert_eq!(Builder::new().stack_size(1 << 30).run(|| use_stack(1 << 20)).unwrap(), 1);
}

#[test]
fn an_overflow_names_the_task_its_size_and_the_cure() {
    let output = output_of(|| {
        _ = Builder::new().name("par\nser").stack_size(64 << 10).spawn(overflow).unwrap().join()
    });
    let parts = [
        "stack overflow",
        r#"task "par\nser" (created at tests/stacks.rs:"#,
        "64 KiB",
        "Builder::stack_size",
    ];
    assert_died(output, libc::SIGABRT, &parts);
}

#[test]
fn an_overflow_blames_the_nested_coroutine_that_did_it() {
    let output = output_of(|| _ = run(|| co_resume(&co_create(overflow).unwrap())));
    assert_died(output, libc::SIGABRT, &["256 KiB", "in coroutine (created at tests/stacks.rs:"]);
}

#[test]
fn a_frame_that_jumps_far_past_the_stack_still_hits_the_guard() {
    let output = output_of(|| {
        run(|| {
            let here = local_address();
            // SAFETY: none; this is what a large frame of C code does, and it must fault.
            unsafe { here.wrapping_sub((256 + 56) << 10).write_volatile(1) }
        });
    });
    assert_died(output, libc::SIGABRT, &["stack overflow"]);
}

#[test]
fn a_stack_is_still_guarded_after_it_was_given_back_and_reused() {
    let output = output_of(|| {
        let burst = |last: fn()| {
            let tasks: Vec<_> = (0..300).map(|_| spawn(yield_now)).collect();
            spawn(last).join().unwrap();
            tasks
        };
        drop(run(|| burst(|| ())));
        run(|| burst(overflow));
    });
    assert_died(output, libc::SIGABRT, &["stack overflow"]);
}

#[test]
fn an_overflow_is_reported_on_a_thread_that_std_did_not_start() {
    extern "C" fn start(_: *mut libc::c_void) -> *mut libc::c_void {
        run(overflow);
        ptr::null_mut()
    }
    let output = output_of(|| {
        let mut thread = 0;
        // SAFETY: the thread takes no argument, and is joined once.
        unsafe {
            libc::pthread_create(&mut thread, ptr::null(), start, ptr::null_mut());
            libc::pthread_join(thread, ptr::null_mut());
        }
    });
    assert_died(output, libc::SIGABRT, &["stack overflow", "task \"main\""]);
}

#[test]
fn std_still_reports_the_overflow_of_a_thread() {
    let output = output_of(|| {
        _ = thread::Builder::new()
            .name("plain".into())
            .spawn(|| (run(|| ()), overflow()))
            .unwrap()
            .join();
    });
    assert_died(output, libc::SIGABRT, &["thread 'plain'", "has overflowed its stack"]);
}

#[test]
fn any_other_fault_stays_a_segmentation_fault() {
    let output = output_of(|| run(fault));
    assert!(!String::from_utf8_lossy(&output.stderr).contains("overflow"));
    assert_died(output, libc::SIGSEGV, &[]);
}

#[test]
fn a_one_shot_crash_handler_runs_once() {
    extern "C" fn note(_: libc::c_int) {
        _ = nix::unistd::write(io::stderr(), b"crashed\n");
    }
    let output = output_of(|| {
        let action =
            SigAction::new(SigHandler::Handler(note), SaFlags::SA_RESETHAND, SigSet::empty());
        // SAFETY: the handler only writes.
        unsafe { sigaction(Signal::SIGSEGV, &action) }.unwrap();
        run(fault);
    });
    assert_eq!(output.stderr, b"crashed\n");
    assert_died(output, libc::SIGSEGV, &[]);
}

#[test]
fn stacks_are_guarded_on_a_kernel_without_markers() {
    let output = output_of(|| {
        refuse_guard_markers();
        run(|| {
            (0..100).for_each(|_| _ = spawn(|| sleep(LONG)));
            spawn(overflow).join().unwrap();
        });
    });
    assert_died(output, libc::SIGABRT, &["stack overflow"]);
}

/// Creates coroutines until that fails, checks that it works again afterwards, and returns why.
fn exhaust() -> io::Error {
    let mut coroutines = Vec::with_capacity(1 << 20);
    let error = loop {
        match co_create(co_yield_ct) {
            Ok(coroutine) => coroutines.push(coroutine),
            Err(error) => break error,
        }
    };
    assert_eq!(error.kind(), io::ErrorKind::QuotaExceeded);
    coroutines.iter().for_each(|coroutine| _ = co_resume(coroutine).unwrap());
    coroutines.iter().for_each(|coroutine| _ = co_resume(coroutine).unwrap());
    drop(coroutines);
    assert_eq!(run(|| 1), 1);
    error
}

#[test]
fn running_out_of_mappings_names_the_sysctl() {
    in_own_process(|| {
        refuse_guard_markers();
        // Use most of them up cheaply, since some systems allow millions.
        let limit: usize =
            fs::read_to_string("/proc/sys/vm/max_map_count").unwrap().trim().parse().unwrap();
        for index in 0..limit.min(1 << 21) - mappings() - 2000 {
            let (access, flags) = (
                [libc::PROT_NONE, libc::PROT_READ][index % 2],
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
            );
            // SAFETY: the kernel picks the address.
            unsafe { libc::mmap(ptr::null_mut(), 1, access, flags, -1, 0) };
        }
        if limit > 1 << 21 {
            setrlimit(Resource::RLIMIT_AS, 16 << 30, 16 << 30).unwrap();
        }
        assert_contains(exhaust(), "vm.max_map_count");
    });
}

#[test]
fn running_out_of_address_space_names_the_limit() {
    in_own_process(|| {
        // Not a multiple of what the pool maps at a time, so that the heap has room to the end.
        let limit = (status_kib("VmSize") as u64 + 500_000) << 10;
        setrlimit(Resource::RLIMIT_AS, limit, limit).unwrap();
        assert_contains(exhaust(), "RLIMIT_AS");
    });
}

#[test]
fn a_running_loop_gives_stacks_back_after_a_burst_and_then_falls_idle() {
    in_own_process(|| {
        let memory = || status_kib("VmRSS") + status_kib("VmPTE");
        let before = memory();
        let tasks: Vec<_> =
            (0..3000).map(|_| spawn(|| (use_stack(32 << 10), sleep(LONG)))).collect();
        turn_once();
        let peak = memory() - before;
        assert!(peak > 3000 * 32);
        tasks.into_iter().for_each(|task| task.cancel());
        while has_timers() {
            coloop::EventLoop::current().unwrap().turn(None).unwrap();
        }
        assert!(memory() - before < peak / 10, "{} of {peak} KiB", memory() - before);
    });
}

#[test]
fn stacks_are_pooled() {
    let address = || spawn(local_address).join().unwrap();
    assert_eq!(address(), address());
}

#[test]
fn a_thread_that_ends_leaves_no_stack_or_descriptor_behind() {
    in_own_process(|| {
        let use_the_runtime = || {
            thread::spawn(|| {
                // This, coming first, has the stacks cleaned up before the loop.
                spawn(|| ());
                run(|| (0..200).for_each(|_| _ = spawn(|| (yield_now(), sleep(LONG)))));
                // These never get to run.
                let (reader, writer) = io::pipe().unwrap();
                spawn(move || drop(reader));
                coloop::Item::new(move |_, _| _ = &writer).set_timeout(LONG);
            })
            .join()
            .unwrap();
        };
        let usage = || (status_kib("VmSize"), fs::read_dir("/proc/self/fd").unwrap().count());
        use_the_runtime();
        let before = usage();
        (0..5).for_each(|_| use_the_runtime());
        assert_eq!(usage(), before);
    });
}
