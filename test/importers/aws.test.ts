import { describe, expect, test } from 'vitest';
import { gatewayFor, imported, SOMEWHERE } from './support.js';

const Ref = (name) => ({ Ref: name });
const resource = (type, Properties, others = {}) => ({ Type: `AWS::ApiGateway::${type}`, Properties, ...others });
const ROOT = { 'Fn::GetAtt': ['Api', 'RootResourceId'] };
const part = (PathPart, parent) =>
  resource('Resource', { RestApiId: Ref('Api'), ParentId: parent ? Ref(parent) : ROOT, PathPart });
const method = (id, HttpMethod, fields = {}) =>
  resource('Method', { RestApiId: Ref('Api'), ResourceId: Ref(id), HttpMethod, AuthorizationType: 'NONE', ...fields });
const keyIn = (name, plan, fields = {}) => ({
  [name]: resource('ApiKey', { Enabled: true, Value: name, ...fields }),
  [`${name}Link`]: resource('UsagePlanKey', { KeyId: Ref(name), KeyType: 'API_KEY', UsagePlanId: Ref(plan) }),
});
const plan = (fields) => resource('UsagePlan', { ApiStages: [{ ApiId: Ref('Api'), Stage: 'prod' }], ...fields });
const template = (Resources, others = {}) => ({
  Resources: {
    Api: resource('RestApi', {}),
    Orders: part('orders'),
    List: method('Orders', 'GET', { ApiKeyRequired: true }),
    ...Resources,
  },
  ...others,
});
const key = (value) => ({ 'x-api-key': value });
const upstream = SOMEWHERE;

describe('plans', () => {
  test('each key has its own count under its plan, and no other key gets in', async () => {
    const { ask, admitted, notes } = await gatewayFor(
      'aws',
      template({
        Free: plan({ Quota: { Limit: 2, Period: 'MONTH', Offset: 1 } }),
        Pro: plan({ Throttle: { RateLimit: 0.5, BurstLimit: 5 } }),
        ...keyIn('a', 'Free'),
        ...keyIn('b', 'Free'),
        ...keyIn('c', 'Pro'),
        ...keyIn('off', 'Pro', { Enabled: undefined }),
        Loose: resource('ApiKey', { Enabled: true, Value: 'loose' }),
      }),
      { upstream },
    );
    expect([
      await admitted('/orders', key('a')),
      await admitted('/orders', key('b')),
      await admitted('/orders', key('c')),
    ]).toEqual([2, 2, 5]);
    for (const headers of [{}, key('off'), key('loose'), { authorization: 'Bearer c' }])
      expect(await ask('/orders', headers)).toBe(401);
    for (const text of ['Offset of Quota', 'off, which is not Enabled', 'Loose, which is in no usage plan'])
      expect(notes).toContain(text);
  });

  test("a stage's throttle is for each method, and for all callers together", async () => {
    const MethodSettings = [
      { ResourcePath: '/~1orders', HttpMethod: 'POST', ThrottlingRateLimit: 1, ThrottlingBurstLimit: 2 },
      { ResourcePath: '/*', HttpMethod: '*', ThrottlingRateLimit: 1, ThrottlingBurstLimit: 4 },
    ];
    const Stage = resource('Stage', { RestApiId: Ref('Api'), MethodSettings });
    const { admitted } = await gatewayFor(
      'aws',
      template({
        Stage,
        Add: method('Orders', 'POST'),
        Put: method('Orders', 'PUT'),
        Drop: method('Orders', 'DELETE'),
      }),
      { upstream },
    );
    expect([await admitted('POST /orders'), await admitted('PUT /orders'), await admitted('DELETE /orders')]).toEqual([
      2, 4, 4,
    ]);
  });

  test.each([
    ['Throttle: { RateLimit: 1, BurstLimit: 2 }'],
    ['UsagePlan: { Throttle: { RateLimit: 1, BurstLimit: 2 } }'],
    ['{ Type: "AWS::ApiGateway::UsagePlan", Properties: { Throttle: { RateLimit: 1, BurstLimit: 2 } } }'],
    ['{ "id": "x1", "name": "p", "throttle": { "rateLimit": 1.0, "burstLimit": 2 } }'],
    ['Api: { Type: "AWS::ApiGateway::RestApi" }\nPlan: { Properties: { Throttle: { RateLimit: 1, BurstLimit: 2 } } }'],
  ])('the fragment %s', async (text) => {
    const { ask, admitted, notes } = await gatewayFor('aws', text, { upstream });
    expect([await admitted('/x', key('a')), await ask('/x')]).toEqual([2, 401]);
    expect(notes).toContain('any X-API-Key is taken');
  });

  test("a fragment's throttle for one method holds without the API", async () => {
    const ApiStages = [{ ApiId: 'abc', Throttle: { '/orders/{id}/GET': { RateLimit: 1, BurstLimit: 1 } } }];
    const { admitted } = await gatewayFor(
      'aws',
      { ApiStages, Throttle: { RateLimit: 1, BurstLimit: 3 } },
      { upstream },
    );
    expect([await admitted('/orders/1', key('a')), await admitted('/orders', key('a'))]).toEqual([1, 2]);
  });
});

describe('functions', () => {
  const text = (parameter) => `Parameters:
  Env: { Type: String, Default: prod }
  Rate: ${parameter}
Mappings: { Sizes: { prod: { burst: 7 } } }
Conditions:
  IsProd: !Equals [!Ref Env, prod]
  IsOther: !Not [!Condition IsProd]
Resources:
  Plan:
    Type: AWS::ApiGateway::UsagePlan
    Properties:
      UsagePlanName: !Sub "\${Env}-plan"
      Throttle: { RateLimit: !Ref Rate, BurstLimit: !FindInMap [Sizes, !Ref Env, burst] }
      Quota: !If [IsOther, { Limit: 1, Period: DAY }, !Ref "AWS::NoValue"]
  Other: { Type: AWS::ApiGateway::UsagePlan, Condition: IsOther }`;

  test('are worked out with the defaults', () => {
    const { policy, notes } = imported('aws', text('{ Type: Number, Default: 3 }'));
    expect(policy.rules).toMatchObject([{ name: 'prod-plan', limits: { rate: { limit: 3, burst: 7 } } }]);
    expect([Object.keys(policy.rules[0].limits), notes.includes('Left out: Other')]).toEqual([['rate'], true]);
  });

  test('a limit with no default is an error that says so', () => {
    expect(() => imported('aws', text('{ Type: Number }'))).toThrow(
      /in.yaml:13:19: .*give the parameter Rate a Default/,
    );
  });

  test.each([
    [Ref('Orders')],
    ['{{resolve:secretsmanager:key}}'],
    [{ 'Fn::Sub': '${AWS::StackName}-key' }],
    [Ref('Stored')],
  ])('a key of %j is not taken for text', (Value) => {
    const Parameters = { Stored: { Type: 'AWS::SSM::Parameter::Value<String>', Default: '/keys/a' } };
    const source = template({ Plan: plan({}), ...keyIn('User', 'Plan', { Value }) }, { Parameters });
    expect(imported('aws', source, { env: { USER: 'root' } }).policy.callers.User.apiKeys).toEqual([]);
  });
});

describe('methods', () => {
  test('the more specific resource wins, and an HTTP proxy keeps its address', async () => {
    const Integration = {
      Type: 'HTTP_PROXY',
      Uri: 'https://shop.test/v1/{p}',
      RequestParameters: { 'integration.request.path.p': 'method.request.path.proxy' },
    };
    const source = template({
      Rest: part('{proxy+}', 'Orders'),
      Any: method('Rest', 'ANY', { Integration }),
      One: part('{id}', 'Orders'),
      Get: method('One', 'GET', { AuthorizationType: 'AWS_IAM' }),
    });
    const { ask, routes } = await gatewayFor('aws', source, { upstream });
    expect([await ask('/orders/1'), await ask('/orders/1/items')]).toEqual([403, '/v1/1/items']);
    expect(routes['any-orders-proxy'].upstream[0].url).toBe('https://shop.test');
  });

  const deny = (Resource) => ({
    Statement: [
      { Effect: 'Allow', Principal: '*', Resource: 'execute-api:/*' },
      { Effect: 'Deny', Resource },
    ],
  });
  const sam = (Properties, Auth) => ({
    Api: { Type: 'AWS::Serverless::Api', Properties },
    Code: {
      Type: 'AWS::Serverless::Function',
      Properties: {
        Events: { E: { Type: 'Api', Properties: { RestApiId: Ref('Api'), Path: '/a', Method: 'get', Auth } } },
      },
    },
  });
  const body = (operation, others) => ({
    Api: resource('RestApi', { Body: { paths: { '/a': { get: operation } }, ...others } }),
  });

  test.each([
    ['closed', sam({ Auth: { DefaultAuthorizer: 'Cognito' } })],
    [undefined, sam({ Auth: { DefaultAuthorizer: 'Cognito' } }, { Authorizer: 'NONE' })],
    ['closed', sam({}, { Authorizer: Ref('Unknown') })],
    ['closed', sam({ Auth: { 'Fn::If': ['Unknown', {}, {}] } })],
    ['closed', sam({ Auth: { ResourcePolicy: { IpRangeWhitelist: ['10.0.0.0/8'] } } })],
    ['closed', sam({ EndpointConfiguration: { Type: 'PRIVATE' } })],
    ['closed', sam({ DefinitionUri: 'api.yaml' })],
    ['closed', sam({ Auth: { ApiKeyRequired: true } })],
    ['callers', sam({ Auth: { ApiKeyRequired: Ref('Unknown'), UsagePlan: { CreateUsagePlan: 'PER_API' } } })],
    ['closed', sam({ Policy: deny('execute-api:/prod/GET/a') })],
    ['closed', sam({ Policy: deny('execute-api:/*') })],
    [undefined, sam({ Policy: deny('execute-api:/prod/GET/b/*') })],
    ['closed', body({}, { security: [{ own: [] }] })],
    [undefined, body({ security: [] }, { security: [{ own: [] }] })],
    ['closed', body({ 'x-amazon-apigateway-auth': { type: 'AWS_IAM' } })],
    ['closed', body({ $ref: 'other.yaml' })],
  ])('access is %s (%#)', (access, Resources) => {
    expect(imported('aws', { Resources }, { upstream }).routes['get-a'].access).toBe(access);
  });
});
