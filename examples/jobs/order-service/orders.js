import { fileURLToPath } from 'node:url';
import { loadPackageDefinition } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';

export const { Orders } = loadPackageDefinition(loadSync(fileURLToPath(new URL('orders.proto', import.meta.url)))).shop;
