import pg from 'pg';

const REFUSAL = 'channel_binding=require, but the server does not authenticate with SCRAM-SHA-256-PLUS';

/**
 * Insists on channel binding, as libpq does for `channel_binding=require`. pg only prefers it, so whoever intercepts
 * the connection could ask for the password in another way.
 */
export class ChannelBoundClient extends pg.Client {
  constructor(config?: pg.ClientConfig) {
    super(config);
    const { connection } = this;
    let isBound = false;
    // These listeners come before pg's own, so the socket is closed before pg can write a password to it.
    const refuse = (): void => {
      // The server's word that it is ready may have arrived already, and pg would take the connection for open.
      connection.removeAllListeners('readyForQuery').stream.destroy(new Error(REFUSAL));
    };
    connection.on('authenticationCleartextPassword', refuse).on('authenticationMD5Password', refuse);
    connection.on('authenticationSASL', ({ mechanisms }: { mechanisms: string[] }) => {
      if (!mechanisms.includes('SCRAM-SHA-256-PLUS')) refuse();
    });
    connection.on('authenticationSASLFinal', () => {
      isBound = true;
    });
    connection.on('authenticationOk', () => isBound || refuse());
  }
}
