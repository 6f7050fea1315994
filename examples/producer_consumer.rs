//! Producers and slower consumers around a bounded channel, which holds the producers back.
//!
//! ```text
//! cargo run --example producer_consumer
//! ```

use std::io;
use std::time::Duration;

use coloop::sync::{self, Receiver, Sender};

const JOBS_EACH: u32 = 4;

fn main() -> io::Result<()> {
    let total = coloop::run(|| {
        let (sender, receiver) = sync::channel(2);
        coloop::scope(|scope| {
            for producer in 0..3 {
                let sender = sender.clone();
                scope.spawn(move || produce(producer, &sender));
            }
            // The channel closes when the last producer has dropped its clone.
            drop(sender);
            let consumers = ["left", "right"].map(|name| {
                let receiver = &receiver;
                scope.spawn(move || consume(name, receiver))
            });
            consumers.into_iter().map(|consumer| consumer.join()?).sum::<io::Result<u32>>()
        })
    })?;
    println!("{total} jobs done");
    Ok(())
}

fn produce(producer: u32, jobs: &Sender<String>) -> io::Result<()> {
    for number in 0..JOBS_EACH {
        jobs.send(format!("job {number} of producer {producer}"))?;
    }
    Ok(())
}

fn consume(name: &str, jobs: &Receiver<String>) -> io::Result<u32> {
    let mut done = 0;
    for job in jobs {
        coloop::sleep(Duration::from_millis(5))?;
        println!("{name} did {job}; {} queued", jobs.len());
        done += 1;
    }
    Ok(done)
}
