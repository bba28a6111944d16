import { createServer } from 'node:http';
import { readListen } from '../../base/listen.js';
import type { Fleet } from '../fleet.js';
import type { Edition, Front, Surroundings } from '../front.js';
import { Listener } from '../listener.js';

/** Runs once, in the primary process. It opens before the other fronts, and closes after them. */
export function openAdmin({ policy }: Edition, _surroundings: Surroundings, fleet: Fleet): Front {
  const listener = new Listener(
    createServer(({ url }, response) => {
      if (url === '/healthz') response.end('ok\n');
      else if (url === '/readyz')
        response.writeHead(fleet.ready ? 200 : 503).end(fleet.ready ? 'ready\n' : 'not ready\n');
      else response.writeHead(404).end();
    }),
  );
  return {
    listen: async () => ({ admin: await listener.listen(readListen('admin.listen', policy.admin?.listen)) }),
    prepare: () => () => {},
    close: () => listener.drain(),
  };
}
