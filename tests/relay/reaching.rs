//! Private CAs, client certificates, OAuth2 and the egress proxy.

use std::io::{self, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

use crate::support::*;

const ONCE: &str = "retry = { attempts = 1 }";

fn put(relay: &Relay, definition: Value) -> Response {
    relay.admin("PUT", "/destinations/new").json(definition).send()
}

fn answer(status: u16, body: Value) -> Reply {
    let body = body.to_string();
    let raw = format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    Reply::Raw(raw.into_bytes().leak())
}

/// Longer than the excerpt that is kept of other answers.
fn token(number: usize) -> String {
    format!("{}{number}", "t".repeat(6000))
}

fn issuer(expires_in: u32) -> Receiver {
    Receiver::scripted(move |seen| {
        answer(200, json!({"access_token": token(seen.index), "expires_in": expires_in}))
    })
}

fn oauth2(issuer: &Receiver) -> String {
    let client = "client_id = 'id', client_secret = 'hush:', scope = 'a b'";
    format!("oauth2 = {{ token_url = '{}', {client} }}", issuer.url())
}

fn bears(seen: &Seen, number: usize) -> bool {
    seen.header("authorization") == Some(&format!("Bearer {}", token(number)))
}

/// Tunnels to loopback for `user:p@ss`, and notes what it is asked for.
struct Proxy {
    address: SocketAddr,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), asked: Arc::default() };
        let asked = proxy.asked.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let asked = asked.clone();
                thread::spawn(move || Self::serve(client, &asked));
            }
        });
        proxy
    }

    fn serve(mut client: TcpStream, asked: &Mutex<Vec<String>>) -> io::Result<()> {
        let mut reader = BufReader::new(client.try_clone()?);
        let head = read_frame(&mut reader)?;
        asked.lock().push(head.first_line);
        if head.headers.get("proxy-authorization").is_none_or(|v| v != "Basic dXNlcjpwQHNz") {
            return client.write_all(b"HTTP/1.1 407 Who\r\n\r\n");
        }
        let address: SocketAddr = head.subject.parse().expect("an address, not a name");
        if address.ip().to_string() != "127.0.0.1" {
            return client.write_all(b"HTTP/1.1 403 Not there\r\n\r\n");
        }
        let mut server = TcpStream::connect(address)?;
        client.write_all(b"HTTP/1.1 200 Connection established\r\nvia: test\r\n\r\n")?;
        let mut back = server.try_clone()?;
        thread::spawn(move || io::copy(&mut back, &mut client));
        io::copy(&mut reader, &mut server)?;
        server.shutdown(Shutdown::Both)
    }

    fn config(&self, credentials: &str) -> String {
        format!("{ALLOW_LOOPBACK}proxy = 'http://{credentials}@{}'\n", self.address)
    }
}

#[test]
fn a_connection_is_used_only_with_the_ca_and_certificate_that_made_it() {
    let authority = Authority::generate();
    let receiver = Receiver::listen("127.0.0.1", Some(authority.certify_mutual("127.0.0.1")));
    let with = |name, tls| destination(name, &receiver.url(), &[ONCE, tls]);
    let config = [
        with("whole", "tls = { ca = 'ca.pem', cert = 'cert.pem', key = 'key.pem' }"),
        with("system", "tls = { cert = 'cert.pem', key = 'key.pem' }"),
        with("nameless", "tls = { ca = 'ca.pem' }"),
        with("bare", ""),
        with("wary", "tls = { ca = 'other.pem', cert = 'cert.pem', key = 'key.pem' }"),
    ];
    let launch = Launch::new(&config.concat());
    let ((cert, key), other) = (authority.client(), Authority::generate().pem);
    for (name, pem) in [("ca", &authority.pem), ("other", &other), ("cert", &cert), ("key", &key)] {
        std::fs::write(launch.path(&format!("{name}.pem")), pem).unwrap();
    }
    let system_roots = launch.path("ca.pem");
    let relay = launch.env("SSL_CERT_FILE", system_roots).start();
    relay.send("whole", 1);
    relay.send("system", 2);
    relay.wait_attempts(2);
    for name in ["nameless", "bare", "wary"] {
        relay.send(name, 3);
    }
    for dead in relay.wait_dead_letters(3) {
        // The receiver's alert can be lost to its reset.
        assert!(matches!(text(&dead["cause"]), "tls" | "connection"), "{dead}");
    }
    assert_eq!(receiver.count(), 2);
}

#[test]
fn a_bad_setting_stops_the_start_with_its_line_and_cause() {
    let authority = Authority::generate();
    for (setting, said) in [
        ("tls = { ca = 'none.pem' }", "tls.ca: cannot read"),
        ("tls = { ca = 'key.pem' }", "expected PEM certificates"),
        ("tls = { cert = 'cert.pem' }", "needs `key`"),
        ("tls = { cert = 'cert.pem', key = 'key.pem' }", "must be the key of"),
        ("oauth2 = { token_url = 'hush', client_id = 'a', client_secret = 'b' }", "token_url"),
        ("egress.proxy = 'socks5://a:hush@127.0.0.1'", "expected http://"),
    ] {
        let launch = Launch::new(&match setting.starts_with("egress") {
            true => format!("\n\n{setting}"),
            false => destination("app", "https://127.0.0.1", &[setting]),
        });
        std::fs::write(launch.path("cert.pem"), authority.client().0).unwrap();
        std::fs::write(launch.path("key.pem"), authority.client().1).unwrap();
        let error = launch.refusal();
        assert!(error.contains("line 3") && error.contains(said), "{error}");
        assert!(!error.contains("hush"), "{error}");
    }
}

#[test]
fn the_api_takes_pem_text_but_no_path_and_no_private_token_url() {
    let authority = Authority::generate();
    let receiver = Receiver::listen("127.0.0.1", Some(authority.certify_mutual("127.0.0.1")));
    let (url, private) = (receiver.url(), Receiver::listen("127.0.0.2", None));
    let mut relay = Relay::start(ALLOW_LOOPBACK);
    let path = relay.launch.path("ca.pem");
    std::fs::write(&path, &authority.pem).unwrap();
    let error = put(&relay, json!({"url": url, "tls": {"ca": path}})).expect_error(400);
    assert!(error.contains("PEM text"), "{error}");
    let oauth2 = json!({"token_url": private.url(), "client_id": "a", "client_secret": "b"});
    let error = put(&relay, json!({"url": url, "oauth2": oauth2})).expect_error(422);
    assert!(error.contains("token_url"), "{error}");

    let (cert, key) = authority.client();
    let tls = json!({"ca": authority.pem, "cert": cert, "key": key});
    put(&relay, json!({"url": url, "tls": tls})).expect(201);
    relay.restart();
    relay.send("new", 1);
    receiver.wait(1);
    assert!(!relay.destination("new").to_string().contains("BEGIN"));
}

#[test]
fn a_token_url_from_the_api_is_guarded_when_connecting() {
    let (issuer, receiver) = (issuer(3600), Receiver::listen("127.0.0.2", None));
    let relay = Relay::start("[egress]\nallow = ['127.0.0.1', '127.0.0.2']");
    let oauth2 = json!({"token_url": issuer.url(), "client_id": "a", "client_secret": "b"});
    put(&relay, json!({"url": receiver.url(), "oauth2": oauth2})).expect(201);
    relay.reload("[egress]\nallow = ['127.0.0.2']", "reloaded");
    relay.send("new", 1);
    assert!(text(&relay.wait_attempts(1)[0]["reason"]).contains("blocked_address"));
    assert_eq!((issuer.connections(), receiver.count()), (0, 0));
}

#[test]
fn one_token_serves_all_attempts_and_outlasts_a_reload() {
    let (issuer, receiver) = (issuer(3600), Receiver::always(Status(200)));
    let config = app(&receiver, &[&oauth2(&issuer)]);
    let relay = Relay::start(&config);
    relay.operate("app", "pause");
    relay.send_many("app", 10);
    relay.operate("app", "resume");
    receiver.wait(10);
    relay.reload(&config, "reloaded");
    relay.send("app", 11);
    assert!(receiver.wait(11).iter().all(|seen| bears(seen, 0)));
    let [fetch] = &issuer.seen()[..] else { panic!("{} fetches", issuer.count()) };
    assert_eq!(fetch.text(), "grant_type=client_credentials&scope=a+b");
    assert_eq!(fetch.header("authorization"), Some("Basic aWQ6aHVzaCUzQQ=="), "id:hush%3A");
}

#[test]
fn an_expired_token_is_not_sent() {
    let (issuer, receiver) = (issuer(1), Receiver::in_turn([Status(500)]));
    let relay = Relay::start(&app(&receiver, &[&oauth2(&issuer), "retry = { base = '1s' }"]));
    relay.send("app", 1);
    assert!(bears(&receiver.wait(2)[1], 1));
}

#[test]
fn a_401_renews_the_token_once_and_costs_no_attempt() {
    let (issuer, receiver) = (issuer(3600), Receiver::in_turn([Status(401)]));
    let relay = Relay::start(&app(&receiver, &[&oauth2(&issuer), ONCE]));
    relay.send("app", 1);
    assert_fields(&relay.wait_attempts(1)[0], json!({"outcome": "delivered", "attempt": 1}));
    assert!(bears(&receiver.seen()[1], 1));

    receiver.answer(Status(401));
    relay.send("app", 2);
    assert_eq!(relay.wait_dead_letters(1)[0]["cause"], "http_401");
    assert_eq!((issuer.count(), receiver.count()), (3, 4));
}

#[test]
fn a_failed_fetch_is_retried_and_shows_no_secret() {
    let receiver = Receiver::always(Status(200));
    let issuer = Receiver::in_turn([
        answer(400, json!({"error": "invalid_client", "error_description": "hush: is wrong"})),
        answer(200, json!({"token": "hush"})),
        answer(200, json!({"access_token": token(0)})),
    ]);
    let relay = Relay::start(&app(&receiver, &[&oauth2(&issuer), RETRY_SOON]));
    let receipt = relay.send("app", 1);
    let attempts = relay.wait_attempts(3);
    assert!(text(&attempts[0]["reason"]).contains("http_400: invalid_client"));
    assert!(text(&attempts[1]["reason"]).contains("access_token"));
    let delivery = relay.wait_at(&delivery_path(&receipt), json!({"status": "completed"}));
    assert_fields(&delivery["history"][0], json!({"cause": "oauth2", "outcome": "retryable"}));
    assert!(!format!("{delivery}{attempts:?}{}", relay.process.stderr.text()).contains("hush"));
    assert_eq!(receiver.count(), 1);
}

#[test]
fn the_proxy_is_asked_for_the_address_and_the_receiver_for_its_name() {
    let (authority, proxy) = (Authority::generate(), Proxy::start());
    let relay = Relay::start(&proxy.config("user:p%40ss"));
    for tls in [None, Some(authority.certify("localhost"))] {
        let receiver = Receiver::listen("127.0.0.1", tls);
        let url = receiver.url().replace("127.0.0.1", "localhost");
        put(&relay, json!({"url": url, "tls": {"ca": authority.pem}}));
        relay.send("new", 1);
        let (seen, address) = (&receiver.wait(1)[0], receiver.address);
        assert_eq!(seen.header("host"), Some(&*format!("localhost:{}", address.port())));
        assert_eq!(seen.header("proxy-authorization"), None);
        assert_eq!(proxy.asked.lock().pop(), Some(format!("CONNECT {address} HTTP/1.1")));
        relay.wait_destination("new", json!({"pending": 0, "delivering": 0}));
    }
}

#[test]
fn a_reload_takes_on_a_proxy_whose_refusal_is_retryable() {
    let (receiver, proxy) = (Receiver::always(Status(200)), Proxy::start());
    let app = app(&receiver, &[RETRY_IN_AN_HOUR]);
    let relay = Relay::start(&format!("{ALLOW_LOOPBACK}{app}"));
    relay.send("app", 1);
    relay.wait_attempts(1);

    relay.reload(&(proxy.config("user:hush") + &app), "reloaded");
    relay.send("app", 2);
    let refused = relay.wait_attempts(2).remove(1);
    let reason = text(&refused["reason"]);
    assert!(reason.contains("egress.proxy: HTTP 407") && !reason.contains("hush"), "{reason}");
    assert_eq!(refused["outcome"], "retryable");

    relay.reload(&(proxy.config("user:p%40ss") + &app), "reloaded");
    relay.send("app", 3);
    receiver.wait(2);
    assert_eq!(proxy.asked.lock().len(), 2);
}

#[test]
fn a_proxy_that_forbids_a_tunnel_is_named_with_what_it_must_allow() {
    let (receiver, proxy) = (Receiver::listen("127.0.0.2", None), Proxy::start());
    let relay = Relay::start(&(proxy.config("user:p%40ss") + &app(&receiver, &[RETRY_IN_AN_HOUR])));
    relay.send("app", 1);
    let refused = relay.wait_attempts(1).remove(0);
    let advice = format!("egress.proxy: HTTP 403 to CONNECT {}; allow", receiver.address);
    assert!(text(&refused["reason"]).contains(&advice), "{refused}");
    assert_eq!((text(&refused["outcome"]), receiver.connections()), ("retryable", 0));
}
