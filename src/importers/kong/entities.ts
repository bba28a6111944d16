import type { ConfigField } from '../field.js';

export interface Entity {
  readonly name: string;
  readonly field: ConfigField;
}

export interface KongRoute extends Entity {
  readonly service: Entity | undefined;
}

export interface KongConsumer extends Entity {
  readonly keys: ConfigField[];
  readonly aclGroups: Set<string>;
  readonly groups: Set<Entity>;
}

/** A scope says what a plugin is attached to. With none of these, the plugin is global. */
export interface PluginScope {
  readonly service?: Entity | undefined;
  readonly route?: KongRoute | undefined;
  readonly consumer?: KongConsumer | undefined;
  readonly group?: Entity | undefined;
}

export interface KongPlugin extends Entity, PluginScope {
  readonly config: ConfigField;
}

export const METADATA_FIELDS = ['id', 'name', 'tags', 'created_at', 'updated_at', 'ws_id', '_comment', '_ignore'];
const SECTIONS = ['services', 'routes', 'consumers', 'consumer_groups', 'plugins', 'upstreams', 'targets'];
const DIRECTIVES = ['_format_version', '_transform', '_info', '_workspace', '_konnect', '_plugin_configs'];
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;
const CREDENTIALS = ['keyauth_credentials', 'acls'];

/** Indexes the entities of one kind by every name or ID that can refer to them. */
class EntityIndex<Item extends Entity> {
  readonly all: Item[] = [];
  private readonly byName = new Map<string | undefined, Item>();

  add(item: Item): Item {
    this.all.push(item);
    for (const name of namesOf(item.field)) this.byName.set(name, item);
    return item;
  }

  find(reference: ConfigField): Item | undefined {
    return this.byName.get(nameIn(reference));
  }
}

export function nameIn(reference: ConfigField): string | undefined {
  return reference.isMapping ? namesOf(reference)[0] : reference.text();
}

function namesOf(field: ConfigField): string[] {
  return ['name', 'username', 'custom_id', 'id'].flatMap((name) => field.get(name).text() ?? []);
}

/** Reads the entities of a declarative file, whether they are nested or linked by reference. */
export class Entities {
  readonly services = new EntityIndex<Entity>();
  readonly routes = new EntityIndex<KongRoute>();
  readonly consumers = new EntityIndex<KongConsumer>();
  readonly groups = new EntityIndex<Entity>();
  readonly upstreams = new EntityIndex<Entity & { readonly targets: ConfigField[] }>();
  readonly plugins: KongPlugin[] = [];
  private readonly documents: readonly ConfigField[];

  constructor(documents: readonly ConfigField[]) {
    this.documents = documents;
    for (const document of documents)
      document.noteUnhandled('the file', [...METADATA_FIELDS, ...SECTIONS, ...DIRECTIVES, ...CREDENTIALS]);
    this.readServices();
    this.readConsumers();
    for (const field of this.section('upstreams'))
      this.upstreams.add({ ...named(field), targets: field.get('targets').list() });
    for (const field of this.section('targets')) this.owner(this.upstreams, field, 'upstream')?.targets.push(field);

    const nested: [ConfigField, PluginScope][] = [
      ...this.services.all.map((service): [ConfigField, PluginScope] => [service.field, { service }]),
      ...this.routes.all.map((route): [ConfigField, PluginScope] => [route.field, { route }]),
      ...this.consumers.all.map((consumer): [ConfigField, PluginScope] => [consumer.field, { consumer }]),
      ...this.groups.all.map((group): [ConfigField, PluginScope] => [group.field, { group }]),
      ...documents.map((document): [ConfigField, PluginScope] => [document, {}]),
    ];
    for (const [owner, scope] of nested) for (const field of owner.get('plugins').list()) this.addPlugin(field, scope);
  }

  /** A file with no routes is a fragment, whose plugins apply to every request. */
  get isFragment(): boolean {
    return this.routes.all.length === 0;
  }

  /** Returns the field at this path in the first document that has it. */
  directive(...names: string[]): ConfigField {
    return this.documents.map((document) => document.get(...names)).reduce((first, other) => first.or(other));
  }

  private section(name: string): ConfigField[] {
    return this.documents.flatMap((document) => document.get(name).list());
  }

  private readServices(): void {
    const withDefaults = (field: ConfigField, kind: string): Entity =>
      named(field.or(this.directive('_info', 'defaults', kind)), kind);
    const addRoute = (field: ConfigField, service: Entity | undefined): void => {
      const route = withDefaults(field, 'route');
      this.routes.add({ ...route, name: namesOf(field)[0] ?? service?.name ?? route.name, service });
    };
    for (const field of this.section('services')) {
      const service = this.services.add(withDefaults(field, 'service'));
      for (const route of field.get('routes').list()) addRoute(route, service);
    }
    for (const field of this.section('routes')) addRoute(field, this.services.find(field.get('service')));
  }

  private readConsumers(): void {
    for (const field of this.section('consumer_groups')) this.groups.add(named(field, 'group'));
    for (const field of this.section('consumers')) {
      const keys = field.get('keyauth_credentials').list();
      const acls = field.get('acls').list();
      const groups = field.get('groups').list();
      this.consumers.add({
        ...named(field, 'consumer'),
        keys,
        aclGroups: new Set(acls.flatMap((acl) => acl.get('group').texts())),
        groups: new Set(groups.map((group) => this.groups.find(group) ?? this.groups.add(named(group, 'group')))),
      });
      field.noteUnhandled(
        'a consumer',
        [...METADATA_FIELDS, ...CREDENTIALS, 'username', 'custom_id', 'groups', 'plugins'],
        {
          type: '0',
        },
      );
    }
    for (const group of this.groups.all) {
      for (const member of group.field.get('consumers').list()) this.consumers.find(member)?.groups.add(group);
    }
    for (const field of this.section('keyauth_credentials'))
      this.owner(this.consumers, field, 'consumer')?.keys.push(field);
    for (const field of this.section('acls')) {
      this.owner(this.consumers, field, 'consumer')?.aclGroups.add(field.get('group').text() ?? '');
    }
  }

  private owner<Item extends Entity>(index: EntityIndex<Item>, field: ConfigField, kind: string): Item | undefined {
    const item = index.find(field.get(kind));
    if (item === undefined) field.note(`Not carried over: this belongs to a ${kind} that is not in the file.`);
    return item;
  }

  private addPlugin(field: ConfigField, outer: PluginScope): void {
    if (field.get('enabled').flag() === false) return;
    const name = field.get('name').text() ?? field.get('name').fail('give the name of the plugin');
    const protocols = field.get('protocols').texts();
    if (protocols.length > 0 && !protocols.some((protocol) => protocol.startsWith('http'))) {
      field.note(`Not carried over: the plugin ${name}, which is not for HTTP.`);
      return;
    }
    let isOrphaned = false;
    const find = <Item extends Entity>(index: EntityIndex<Item>, kind: string): Item | undefined => {
      if (!field.get(kind).isSet) return undefined;
      if (this.isFragment && (kind === 'service' || kind === 'route')) {
        field.note(`The file has no routes, so the plugin ${name} is for every request.`);
        return undefined;
      }
      const item = this.owner(index, field, kind);
      // A dump may omit the IDs that its plugins refer to. The plugin may be a guard, so it cannot just be dropped.
      if (item === undefined && UUID.test(nameIn(field.get(kind)) ?? '')) {
        field.get(kind).fail(`no ${kind} in the file has that ID; use its name`);
      }
      isOrphaned ||= item === undefined;
      return item;
    };
    const scope = {
      service: find(this.services, 'service') ?? outer.service,
      route: find(this.routes, 'route') ?? outer.route,
      consumer: find(this.consumers, 'consumer') ?? outer.consumer,
      group: find(this.groups, 'consumer_group') ?? outer.group,
    };
    if (isOrphaned) return;
    const shared = this.directive('_plugin_configs', field.get('_config').text() ?? '');
    this.plugins.push({ name, field, config: field.get('config').or(shared), ...scope });
    const references = ['service', 'route', 'consumer', 'consumer_group'];
    field.noteUnhandled(
      'a plugin',
      [...METADATA_FIELDS, ...references, 'config', '_config', 'enabled', 'protocols', 'instance_name'],
      { run_on: 'first' },
    );
  }
}

function named(field: ConfigField, kind = ''): Entity {
  return { name: namesOf(field)[0] ?? kind, field };
}
