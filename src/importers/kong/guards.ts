import type { PolicyDraft } from '../draft.js';
import type { DraftRoute } from '../draft-route.js';
import type { Entities, KongConsumer, KongPlugin, KongRoute } from './entities.js';
import { LIMIT_PLUGINS } from './limits.js';
import { append, byName, isPerConsumer, PluginInstances } from './precedence.js';
import type { ImportedRoutes } from './routes.js';

/** These plugins are known to keep nobody out. Any other plugin that cannot be imported closes its routes. */
const HARMLESS =
  /^(.*-log|syslog|loggly|prometheus|datadog(-tracing)?|statsd.*|zipkin|opentelemetry|app-dynamics|moesif|correlation-id|cors|acme|session|(request|response|exit)-transformer(-advanced)?|(graphql-)?proxy-cache(-advanced)?|response-ratelimiting|(service-protection|(ai|graphql)-rate-limiting-advanced)|upstream-timeout|bot-detection)$/;
const KEY_AUTH = ['key-auth', 'key-auth-enc'];
const SIZE_UNITS = { bytes: 'B', kilobytes: 'KiB', megabytes: 'MiB' } as const;

/** Imports the plugins that control who may call, and closes the routes of any that it cannot import. */
export class Guards {
  /** On these routes, Kong identifies the consumer by its API key. */
  readonly keyed = new Set<KongRoute>();
  /** Each consumer has this name in the policy. */
  readonly callers = new Map<KongConsumer, string>();
  private readonly draft: PolicyDraft;
  private readonly keyPlaces = new Map<string, string[]>();

  constructor(entities: Entities, routes: ImportedRoutes, draft: PolicyDraft) {
    this.draft = draft;
    const plugins = entities.plugins.filter(({ name }) => !LIMIT_PLUGINS.includes(name));
    for (const { name, field } of plugins.filter(({ name }) => HARMLESS.test(name)))
      field.note(`Not carried over: the plugin ${name}.`);
    const others = plugins.filter(({ name }) => !HARMLESS.test(name));
    this.addCallers(entities.consumers.all, others.filter(isPerConsumer));

    const inForce = new Map<KongPlugin, KongRoute[]>();
    for (const sameName of byName(others.filter((plugin) => !isPerConsumer(plugin))).values()) {
      const instances = new PluginInstances(sameName);
      for (const route of routes.keys()) {
        const plugin = instances.on(route)[0]?.instance;
        if (plugin === undefined) continue;
        append(inForce, plugin, route);
        if (KEY_AUTH.includes(plugin.name)) this.keyed.add(route);
      }
    }
    for (const [plugin, own] of inForce) {
      const toDraftRoutes = (some: KongRoute[]): DraftRoute[] => some.flatMap((route) => routes.get(route) ?? []);
      // An ACL lists consumers, so it can be imported only where key auth identifies them.
      const lacksKeyAuth = (route: KongRoute): boolean => plugin.name === 'acl' && !this.keyed.has(route);
      this.close(plugin, toDraftRoutes(own.filter(lacksKeyAuth)));
      this.apply(plugin, toDraftRoutes(own.filter((route) => !lacksKeyAuth(route))));
    }
    if (this.keyPlaces.size > 0) draft.settings.apiKeyFrom = [...new Set([...this.keyPlaces.values()].flat())];
  }

  private addCallers(consumers: readonly KongConsumer[], perConsumer: readonly KongPlugin[]): void {
    const barred = new Set<unknown>(perConsumer.map(({ consumer, group }) => consumer ?? group));
    for (const { name, field } of perConsumer) {
      field.note(
        `Not carried over: the plugin ${name} for certain consumers. It may keep them out, so their keys are left out.`,
      );
    }
    for (const consumer of consumers) {
      if (consumer.keys.length === 0 || [consumer, ...consumer.groups].some((each) => barred.has(each))) continue;
      for (const key of consumer.keys)
        if (key.get('ttl').number()) key.note('Not carried over: the ttl of a key, which never expires.');
      const keys = consumer.keys.map((key) => key.get('key'));
      this.callers.set(consumer, this.draft.addCaller(consumer.name, keys));
    }
  }

  private apply(plugin: KongPlugin, routes: readonly DraftRoute[]): void {
    const { name, config } = plugin;
    const listed = (current: string, former: string): string[] => config.get(current).or(config.get(former)).texts();
    if (routes.length === 0) return;
    if (KEY_AUTH.includes(name)) this.requireKey(plugin, routes);
    else if (name === 'acl')
      this.allow(
        plugin,
        routes,
        this.allowedCallers(plugin, listed('allow', 'whitelist'), listed('deny', 'blacklist')),
      );
    else if (name === 'ip-restriction' && listed('deny', 'blacklist').length === 0)
      this.allow(plugin, routes, listed('allow', 'whitelist'));
    else if (name === 'request-size-limiting') {
      const unit = SIZE_UNITS[config.get('size_unit').choice(['bytes', 'kilobytes', 'megabytes']) ?? 'megabytes'];
      for (const route of routes) route.fields.maxBody = `${config.get('allowed_payload_size').number() ?? 128}${unit}`;
      config.noteUnhandled(name, ['size_unit', 'allowed_payload_size'], { require_content_length: 'false' });
    } else this.close(plugin, routes);
  }

  private close({ name }: KongPlugin, routes: readonly DraftRoute[]): void {
    for (const route of routes) route.close(`the plugin ${name} may keep callers out, and is not carried over.`);
  }

  private requireKey({ name, field, config }: KongPlugin, routes: readonly DraftRoute[]): void {
    for (const route of routes) {
      route.needsCaller = true;
      if (config.get('hide_credentials').flag()) route.fields.hideApiKey = true;
    }
    const names = config.get('key_names').isSet ? config.get('key_names').texts() : ['apikey'];
    const places = ['header', 'query']
      .filter((source) => config.get(`key_in_${source}`).flag() !== false)
      .flatMap((source) => names.map((keyName) => `${source}:${keyName}`));
    this.keyPlaces.set(places.join(), places);
    if (this.keyPlaces.size > 1)
      field.note('Routes look for keys under different names. The policy takes any of them on all.');
    field.note('X-Consumer-* headers are neither set nor removed: an upstream must no longer trust them.');
    config.noteUnhandled(name, ['key_names', 'key_in_header', 'key_in_query', 'hide_credentials', 'realm'], {
      key_in_body: 'false',
      run_on_preflight: 'true',
    });
  }

  private allowedCallers({ config }: KongPlugin, allow: readonly string[], deny: readonly string[]): string[] {
    const countsGroups = config.get('include_consumer_groups').flag();
    const isIn = ({ aclGroups, groups }: KongConsumer, names: readonly string[]): boolean =>
      names.some((name) => aclGroups.has(name) || (countsGroups && [...groups].some((group) => group.name === name)));
    return [...this.callers]
      .filter(([consumer]) => (deny.length > 0 ? !isIn(consumer, deny) : isIn(consumer, allow)))
      .map(([, name]) => name);
  }

  private allow({ name, route, service }: KongPlugin, routes: readonly DraftRoute[], entries: readonly string[]): void {
    for (const each of routes) each.isRestricted = true;
    const owner = route ?? service;
    this.draft.addRule(owner ? `${owner.name}-${name}` : name, {
      match: this.draft.matchRoutes(routes),
      allow: this.draft.internList(entries),
    });
  }
}
