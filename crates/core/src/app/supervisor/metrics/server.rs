//! Serves `/metrics` over HTTP. The supervisor makes each answer, between its other work.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc, oneshot};

/// Clients must not use up the descriptors that the core needs for its variants.
const MAX_CLIENTS: usize = 16;
const TIMEOUT: Duration = Duration::from_secs(5);

/// Takes the text of the metrics.
pub type Scrape = oneshot::Sender<String>;

pub async fn serve(listener: TcpListener, scrapes: mpsc::Sender<Scrape>) {
    let permits = Arc::new(Semaphore::new(MAX_CLIENTS));
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let scrapes = scrapes.clone();
        tokio::task::spawn_local(async move {
            let service = hyper::service::service_fn(|request| answer(request, scrapes.clone()));
            let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
            let _ = tokio::time::timeout(TIMEOUT, connection).await;
            drop(permit);
        });
    }
}

async fn answer<B>(request: Request<B>, scrapes: mpsc::Sender<Scrape>) -> Result<Response<String>, Infallible> {
    let (status, body) = if request.uri().path() != "/metrics" {
        (StatusCode::NOT_FOUND, "the metrics are at /metrics\n".into())
    } else if ![Method::GET, Method::HEAD].contains(request.method()) {
        (StatusCode::METHOD_NOT_ALLOWED, String::new())
    } else {
        let (scrape, text) = oneshot::channel();
        let _ = scrapes.send(scrape).await;
        text.await.map_or((StatusCode::SERVICE_UNAVAILABLE, String::new()), |text| (StatusCode::OK, text))
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(prometheus::TEXT_FORMAT));
    Ok(response)
}
