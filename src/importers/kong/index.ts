import { PolicyError } from '../../policy/policy-error.js';
import type { PolicyDraft } from '../draft.js';
import type { ConfigField } from '../field.js';
import { prefixOf } from '../paths.js';
import type { SourceFile } from '../source.js';
import { Entities } from './entities.js';
import { Guards } from './guards.js';
import { hasPeriod, LIMIT_PLUGINS } from './limits.js';
import { addRoutes, type ImportedRoutes } from './routes.js';
import { LimitRuleBuilder } from './rules.js';
import { readDocuments } from './templates.js';

export function importKong(source: SourceFile, draft: PolicyDraft): void {
  const documents = readDocuments(source).map(asDeclarative);
  const isKong = (document: ConfigField): boolean =>
    document.isMapping &&
    ['services', 'routes', 'plugins', 'consumers'].some((name) => Array.isArray(document.get(name).value));
  if (!documents.some(isKong)) {
    const problem = documents.some((document) => document.isMapping && document.get('kind').isSet)
      ? 'The file holds Kubernetes resources: give what deck gateway dump prints'
      : "The file has no list of services, routes or plugins: give Kong's declarative file";
    throw PolicyError.about(source.file, problem);
  }
  const entities = new Entities(documents);
  const routes = entities.isFragment ? addCatchAll(entities, draft) : addRoutes(entities, draft);
  if (routes.size === 0) throw PolicyError.about(source.file, 'The file has no route for HTTP that is enabled');
  const builder = new LimitRuleBuilder(routes, new Guards(entities, routes, draft), draft);
  for (const limiter of LIMIT_PLUGINS) builder.add(entities.plugins.filter(({ name }) => name === limiter));
  builder.finish();
}

/**
 * Wraps a list of plugins, a single plugin or a bare `rate-limiting` config, so that it reads as a declarative file.
 */
function asDeclarative(document: ConfigField): ConfigField {
  const { value } = document;
  if (Array.isArray(value)) return document.with({ plugins: value });
  if (!document.isMapping || document.get('kind').isSet) return document;
  const config = document.get('config');
  if (config.isSet && document.get('name').isSet) return document.with({ plugins: [value] });
  if (!hasPeriod(config.or(document))) return document;
  return document.with({
    plugins: [{ name: 'rate-limiting', ...(config.isSet ? (value as object) : { config: value }) }],
  });
}

/** Kong sends nothing to a service that has no route, so this route stays closed unless `--upstream` is given. */
function addCatchAll(entities: Entities, draft: PolicyDraft): ImportedRoutes {
  const [service, ...others] = entities.services.all;
  const field = entities.directive('plugins');
  const route = draft.addRoute('all', field);
  route.fields.path = ['/**'];
  route.fields.addPrefix = prefixOf(draft.setUpstream(route, [service?.name], undefined));
  for (const other of others) other.field.note('Not carried over: a service that has no route.');
  return new Map([[{ name: 'all', field, service }, [route]]]);
}
