import { invalid } from '../base/errors.js';
import { checkFields } from '../base/options.js';
import { Collector, type Stop, stopAll } from './collector.js';
import { exportToOpenTelemetry, type OpenTelemetryMeter } from './open-telemetry.js';
import { CONTENT_TYPE, exportToPrometheus, exposition, type PrometheusRegistry } from './prometheus.js';
import { type Sources, watchSources } from './sources.js';

export type { Sources } from './sources.js';

export interface MetricsOptions {
  /** A prom-client registry to add the metrics to. Default: none. */
  registry?: PrometheusRegistry | undefined;
  /** An OpenTelemetry meter to report them through. Default: none. */
  meter?: OpenTelemetryMeter | undefined;
}

export interface Metrics {
  /** Starts to count, and returns the function that stops. What is watched twice counts once, by its first name. */
  watch(sources: Sources): () => void;
  /** Headgate's metrics alone, in Prometheus's text format. */
  text(): Promise<string>;
  /** The `Content-Type` to serve `text()` with. */
  readonly contentType: string;
  /** Stops watching everything, and leaves the registry and the meter. */
  close(): void;
}

/**
 * Metrics for Prometheus and OpenTelemetry. What is not watched pays nothing.
 *
 * @example
 * const metrics = createMetrics({ registry: register });
 * metrics.watch({ middleware: { api: limit }, gates: { database } });
 */
export function createMetrics(options: MetricsOptions = {}): Metrics {
  checkFields('createMetrics()', options, ['registry', 'meter']);
  const { registry, meter } = options;
  if (registry !== undefined && typeof registry?.registerMetric !== 'function')
    throw invalid('registry', registry, "use prom-client's register, or a Registry of your own");
  if (meter !== undefined && typeof meter?.addBatchObservableCallback !== 'function')
    throw invalid('meter', meter, "use a Meter, such as metrics.getMeter('headgate')");

  const collector = new Collector();
  const stops = new Set<Stop>();
  if (registry !== undefined) stops.add(exportToPrometheus(registry, () => collector.read()));
  if (meter !== undefined) stops.add(exportToOpenTelemetry(meter, collector));
  return {
    watch(sources) {
      const stop = watchSources(collector, sources);
      stops.add(stop);
      return () => {
        stops.delete(stop);
        stop();
      };
    },
    text: () => exposition(collector.read()),
    contentType: CONTENT_TYPE,
    close() {
      stopAll([...stops])();
      stops.clear();
    },
  };
}
