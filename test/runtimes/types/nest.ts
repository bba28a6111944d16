import { Controller, Get, Module } from '@nestjs/common';
import { RateLimit, RateLimitModule, SkipRateLimit } from 'headgate/nest';

@Controller()
@RateLimit({ limit: 1, per: '1m', key: ({ params }) => params.id })
class Pets {
  @Get()
  @RateLimit({ limit: 1, per: '1m', key: (request: { user: string }) => request.user })
  find() {}

  @SkipRateLimit()
  health() {}
}

@Module({
  imports: [
    RateLimitModule.forRoot(),
    RateLimitModule.forRoot({
      limit: 1,
      per: '1m',
      globalGuard: false,
      refuse: ({ url }, { error }) => ({ url, error }),
    }),
    RateLimitModule.forRootAsync({ inject: ['limit'], useFactory: async (limit: number) => ({ limit, per: '1m' }) }),
    // @ts-expect-error
    RateLimitModule.forRoot({ limit: 1 }),
  ],
  controllers: [Pets],
})
export class App {}
