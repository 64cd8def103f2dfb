//! From figures to a verdict: the rate that storage gives beside the rate at which cores decode.

use serde::Serialize;
use shardpack_runtime::format_size;

use super::measurements::{LocationKind, Measurements};

/// About what one core decodes, crops and resizes of JPEG photographs.
const DECODED_BYTES_PER_SECOND: f64 = 130e6;
const SECONDS_PER_IMAGE: f64 = 50e-6;
/// A loader of loose files is taken to have a worker for each core, and at least this many.
const MIN_WORKERS: usize = 8;
/// Hardly any device answers as soon or delivers as much as memory does.
const CACHED_LATENCY_MS: f64 = 0.1;
const CACHED_BYTES_PER_SECOND: f64 = 3e9;
const SMALL_FILE_BYTES: u64 = 1 << 20;
const MIN_MEASURED_BYTES: u64 = 16 << 20;

/// What holds training back first, the model aside.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Bottleneck {
    /// The wait for each file.
    Latency,
    /// The bytes a second that the storage gives.
    Bandwidth,
    /// The cores: storage keeps up with them.
    Decoding,
}

/// A reason to doubt a figure.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct MeasurementWarning {
    /// `page-cache`, `small-files` or `little-data`.
    pub code: &'static str,
    /// The reason in words.
    pub message: &'static str,
}

/// What the figures mean for training.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Conclusion {
    /// What holds training back.
    pub bottleneck: Bottleneck,
    /// The rate at which a loader can read the data as it lies.
    pub samples_per_second: f64,
    /// The rate at which the measured bandwidth carries packed samples.
    pub packed_samples_per_second: f64,
    /// A rough rate at which this machine decodes JPEGs of that size. It is not measured.
    pub decoded_samples_per_second: f64,
    /// The bottleneck in words.
    pub verdict: String,
    /// What packing would gain, or what else to do.
    pub advice: String,
    /// What the figures cannot tell.
    pub warnings: Vec<MeasurementWarning>,
}

pub(super) fn conclude(measured: &Measurements, cores: usize) -> Conclusion {
    let estimate = Estimate::new(measured, cores);
    let bottleneck = estimate.bottleneck();
    Conclusion {
        bottleneck,
        samples_per_second: estimate.rate,
        packed_samples_per_second: estimate.packed_rate,
        decoded_samples_per_second: estimate.decode_rate,
        verdict: estimate.verdict(bottleneck),
        advice: estimate.advice(bottleneck),
        warnings: warnings(measured),
    }
}

/// The rates that follow from the measurements, in samples a second.
struct Estimate<'a> {
    measured: &'a Measurements,
    is_loose: bool,
    workers: usize,
    /// Of the data as it lies.
    rate: f64,
    /// If nothing but the wait for each file held the workers up.
    open_rate: f64,
    packed_rate: f64,
    decode_rate: f64,
}

impl<'a> Estimate<'a> {
    fn new(measured: &'a Measurements, cores: usize) -> Self {
        let is_loose = measured.holds == LocationKind::Files;
        let workers = cores.max(MIN_WORKERS);
        let sample_bytes = measured.mean_sample_bytes as f64;
        let decode_seconds = SECONDS_PER_IMAGE + sample_bytes / DECODED_BYTES_PER_SECOND;
        let open_rate = workers as f64 * measured.opens_per_second;
        let packed_rate = measured.bytes_per_second / sample_bytes;
        let rate = if is_loose {
            open_rate.min(packed_rate.max(measured.opens_per_second))
        } else {
            packed_rate
        };
        Self {
            measured,
            is_loose,
            workers,
            rate,
            open_rate,
            packed_rate,
            decode_rate: cores as f64 / decode_seconds,
        }
    }

    fn bottleneck(&self) -> Bottleneck {
        let sample_bytes = self.measured.mean_sample_bytes;
        // Too few files cannot keep the link full, so their parallel rate is no sign that it is.
        let enough_bytes = sample_bytes * 4 * self.workers as u64;
        let link_is_full =
            self.packed_rate < self.open_rate && self.measured.measured_bytes >= enough_bytes;
        if self.rate >= self.decode_rate {
            Bottleneck::Decoding
        } else if self.is_loose && !link_is_full && sample_bytes < SMALL_FILE_BYTES {
            Bottleneck::Latency
        } else {
            Bottleneck::Bandwidth
        }
    }

    fn verdict(&self, bottleneck: Bottleneck) -> String {
        let Self { workers, rate, .. } = *self;
        let epoch = self.epoch_time(rate);
        let decoding = format!("this machine can decode roughly {:.0}", self.decode_rate);
        match bottleneck {
            Bottleneck::Latency => format!(
                "Waiting for each file limits training. A file takes {:.1} ms, so {workers} \
                 workers read about {rate:.0} a second ({epoch} an epoch), while {decoding}.",
                1000.0 / self.measured.opens_per_second
            ),
            Bottleneck::Bandwidth => format!(
                "Bandwidth limits training. {}/s is about {rate:.0} samples a second ({epoch} an \
                 epoch), while {decoding}.",
                format_size(self.measured.bytes_per_second as u64)
            ),
            Bottleneck::Decoding => format!(
                "Storage does not limit training; decoding or the model does. It gives about \
                 {rate:.0} samples a second, and {decoding}."
            ),
        }
    }

    fn advice(&self, bottleneck: Bottleneck) -> String {
        if bottleneck == Bottleneck::Latency && self.packed_rate > self.rate {
            return format!(
                "Packing removes that wait: shards are read in large ranges, here at {:.0} samples \
                 a second or more ({} an epoch), at least {:.1} times as fast. Run `pack SOURCE \
                 DEST`.",
                self.packed_rate,
                self.epoch_time(self.packed_rate),
                self.packed_rate / self.rate
            );
        }
        let advice = match bottleneck {
            Bottleneck::Latency => {
                "Packing removes that wait, since shards are read in large ranges; too few files \
                 were read to say by how much. Run `pack SOURCE DEST`."
            }
            Bottleneck::Bandwidth if self.is_loose => {
                "More reads at once gained little. If the storage caps requests, packing lifts the \
                 limit. If it caps bytes, pack with --max-side to move fewer, and open the dataset \
                 with a cache to move them once."
            }
            Bottleneck::Bandwidth => {
                "It is packed already. Open it with a cache, so that only the first epoch reads \
                 from here, or pack with --max-side to move fewer bytes."
            }
            Bottleneck::Decoding if self.is_loose => {
                "Packing would gain little in reading at these rates. It would still make the data \
                 quicker to list and copy, and let shardpack's loader decode it."
            }
            Bottleneck::Decoding => {
                "It is packed already. For more speed use more cores, or pack with --max-side so \
                 that there is less to decode."
            }
        };
        advice.into()
    }

    fn epoch_time(&self, rate: f64) -> String {
        format_duration(self.measured.samples as f64 / rate)
    }
}

fn warnings(measured: &Measurements) -> Vec<MeasurementWarning> {
    let mut warnings = Vec::new();
    if measured.latency_ms < CACHED_LATENCY_MS
        || measured.bytes_per_second > CACHED_BYTES_PER_SECOND
    {
        warnings.push(MeasurementWarning {
            code: "page-cache",
            message: "Reads this quick probably came from the page cache. The disk or link behind \
                      it may be much slower, which will show on a fresh machine or with more data \
                      than memory.",
        });
    }
    if measured.holds == LocationKind::Files && measured.mean_sample_bytes < SMALL_FILE_BYTES {
        warnings.push(MeasurementWarning {
            code: "small-files",
            message: "Small files cannot show the speed of the link, which may be far higher than \
                      this bandwidth. Run doctor on a packed dataset in the same place to learn \
                      it.",
        });
    }
    if measured.measured_bytes < MIN_MEASURED_BYTES {
        warnings.push(MeasurementWarning {
            code: "little-data",
            message: "Little data was read, so the bandwidth is rough and may be too low.",
        });
    }
    warnings
}

fn format_duration(seconds: f64) -> String {
    match seconds {
        ..10.0 => format!("{seconds:.1} s"),
        ..180.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CORES: usize = 8;

    /// A million files of 100 kB, on a share that takes 20 ms for each.
    fn slow_share() -> Measurements {
        Measurements {
            holds: LocationKind::Files,
            remote: true,
            samples: 1_000_000,
            samples_estimated: false,
            mean_sample_bytes: 100_000,
            latency_ms: 10.0,
            opens_per_second: 50.0,
            parallel_opens_per_second: 2000.0,
            parallel_opens: 64,
            bytes_per_second: 200e6,
            measured_bytes: 240_000_000,
        }
    }

    fn warning_codes(measurements: &Measurements) -> Vec<&'static str> {
        let warnings = conclude(measurements, CORES).warnings;
        warnings.iter().map(|warning| warning.code).collect()
    }

    #[test]
    fn small_files_on_a_slow_share_are_limited_by_latency() {
        let conclusion = conclude(&slow_share(), CORES);
        assert_eq!(conclusion.bottleneck, Bottleneck::Latency);
        assert_eq!(
            conclusion.verdict,
            "Waiting for each file limits training. A file takes 20.0 ms, so 8 workers read about \
             400 a second (42 min an epoch), while this machine can decode roughly 9765."
        );
        assert!(
            conclusion
                .advice
                .contains("(8 min an epoch), at least 5.0 times as fast")
        );
    }

    #[test]
    fn a_full_link_is_the_limit_only_if_enough_was_read_to_fill_it() {
        let mut measurements = slow_share();
        measurements.bytes_per_second = 10e6;
        assert_eq!(
            conclude(&measurements, CORES).bottleneck,
            Bottleneck::Bandwidth
        );

        measurements.measured_bytes = 1_000_000;
        let conclusion = conclude(&measurements, CORES);
        assert_eq!(conclusion.bottleneck, Bottleneck::Latency);
        assert!(conclusion.advice.contains("too few files were read"));
    }

    #[test]
    fn a_dataset_is_limited_by_bandwidth_or_by_decoding() {
        let mut measurements = slow_share();
        measurements.holds = LocationKind::Dataset;
        let conclusion = conclude(&measurements, CORES);
        assert_eq!(conclusion.bottleneck, Bottleneck::Bandwidth);
        assert_eq!(conclusion.samples_per_second, 2000.0);
        assert!(conclusion.advice.starts_with("It is packed already."));
        assert_eq!(conclude(&measurements, 1).bottleneck, Bottleneck::Decoding);
    }

    #[test]
    fn doubtful_figures_get_a_warning() {
        let mut measurements = slow_share();
        assert_eq!(warning_codes(&measurements), ["small-files"]);
        measurements.holds = LocationKind::Dataset;
        assert!(warning_codes(&measurements).is_empty());
        measurements.latency_ms = 0.01;
        measurements.measured_bytes = 1000;
        assert_eq!(warning_codes(&measurements), ["page-cache", "little-data"]);
    }

    #[test]
    fn a_duration_has_the_unit_that_suits_it() {
        let shown = [1.24, 179.0, 180.0, 9000.0].map(format_duration);
        assert_eq!(shown, ["1.2 s", "179 s", "3 min", "2.5 h"]);
    }
}
