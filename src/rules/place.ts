import type { Segments } from './path.js';

/** One reading of where a request is going. */
export class Place {
  /** As it was sent. */
  readonly host: string;
  readonly segments: Segments;
  private knownName: string | undefined = undefined;

  constructor(host: string, segments: Segments) {
    this.host = host;
    this.segments = segments;
  }

  get hostName(): string {
    this.knownName ??= hostNameOf(this.host);
    return this.knownName;
  }
}

/** In lower case, without a port or a final dot. */
export function hostNameOf(host: string): string {
  return host.toLowerCase().replace(/\.?(:\d*)?$/, '');
}
