import { OptionError } from '../../base/errors.js';
import { andThen, type Eventually } from '../../base/eventually.js';
import { bearerTokenIn } from './authorization.js';
import { MAX_BODY_BYTES, ParsedBody } from './body.js';
import { hostNameOf } from './host.js';
import { readMethods } from './method.js';
import { type PathReadings, readPath, readQuery, splitTarget } from './path.js';
import type { RequestView } from './view.js';

/** A malformed host is `undefined`. */
type HostNames = readonly (string | undefined)[];

/** Reads a request in every way that a server might. Each part is worked out once, and only if it is asked for. */
export class RequestContext<Native = unknown> {
  readonly request: RequestView<Native>;
  /** Every verdict depends on the Origin header, so this alone is read at once. */
  readonly origin: string | undefined;
  /** It is missing until `loadBody` has read it. */
  body: ParsedBody | undefined = undefined;
  /** It is `null` until the path has been read. */
  private knownPath: PathReadings | undefined | null = null;
  private knownMethods: readonly string[] | undefined = undefined;
  private knownHosts: HostNames | undefined = undefined;
  private knownQuery: URLSearchParams | undefined = undefined;
  private knownForm: ParsedBody | undefined = undefined;

  constructor(request: RequestView<Native>) {
    this.request = request;
    this.origin = request.header('origin');
  }

  /** It is `undefined` if a server might take it for any path at all. */
  get path(): PathReadings | undefined {
    if (this.knownPath === null) this.knownPath = readPath(this.request.target);
    return this.knownPath;
  }

  get methods(): readonly string[] {
    this.knownMethods ??= readMethods(this.request);
    return this.knownMethods;
  }

  /**
   * Returns the addressed host, and then any that a service might read instead. Most frameworks read Host even where
   * the target names a host, and one that trusts its proxy reads the first or last in X-Forwarded-Host.
   */
  get hosts(): HostNames {
    if (this.knownHosts === undefined) {
      const { host, request } = this;
      const named = request.header('host') ?? host;
      const forwarded = request.header('x-forwarded-host')?.split(',');
      const others = [named, forwarded?.[0]?.trim() ?? host, forwarded?.at(-1)?.trim() ?? host];
      this.knownHosts = [host, ...others.filter((other) => other !== host)].map(hostNameOf);
    }
    return this.knownHosts;
  }

  get query(): URLSearchParams {
    this.knownQuery ??= readQuery(this.request.target);
    return this.knownQuery;
  }

  /** Servers read a query's parameters as they do a form's fields. */
  get queryAsForm(): ParsedBody {
    this.knownForm ??= new ParsedBody({ fields: [...this.query] });
    return this.knownForm;
  }

  get host(): string {
    return splitTarget(this.request.target).host ?? this.request.header('host') ?? '';
  }

  get bearerToken(): string | undefined {
    return bearerTokenIn(this.keyHeader('authorization'));
  }

  /** Reads and parses the body, unless an earlier call has. Wait for one call to end before you make another. */
  loadBody(maxBytes: number = MAX_BODY_BYTES): Eventually<ParsedBody> {
    const loading = this.body ?? this.request.readBody?.(maxBytes);
    if (loading === undefined)
      throw new OptionError('A rule reads the body, which only HTTP middleware and the gateway see');
    return andThen(loading, (body) => (this.body = body));
  }

  /** Returns a header that holds a key. Repeats of one value, which come joined by commas, are that value. */
  keyHeader(name: string): string | undefined {
    const joined = this.request.header(name);
    if (!joined?.includes(',')) return joined;
    const [first, ...others] = joined.split(',').map((value) => value.trim());
    return others.every((other) => other === first) ? first : joined;
  }

  /** A preflight needs no key, so a request with a body or a second method must not pass for one. */
  get isPreflight(): boolean {
    const { request } = this;
    return (
      this.origin !== undefined &&
      request.method === 'OPTIONS' &&
      request.header('access-control-request-method') !== undefined &&
      request.header('transfer-encoding') === undefined &&
      Number(request.header('content-length') ?? 0) === 0 &&
      this.methods.length === 1
    );
  }
}
