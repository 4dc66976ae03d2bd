//! The key words of a log, in English first and then as `lc_messages` translates them.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::Tag;

#[rustfmt::skip]
const LOG_TAGS: &[&str] = &[
    "LOG", "ჟურნალი", "로그", "СООБЩЕНИЕ", "LOGG",
    "ЗАПИСУВАННЯ", "日志", "日誌",
];
#[rustfmt::skip]
const DETAIL_TAGS: &[&str] = &[
    "DETAIL", "DETALLE", "DÉTAIL", "DETTAGLI", "詳細", "დეტალები",
    "상세정보", "ПОДРОБНОСТИ", "DETALJ", "ВІДОМОСТІ", "详情", "詳情",
    "DETALHE", "详细信息",
];
#[rustfmt::skip]
const ERROR_TAGS: &[&str] = &[
    "ERROR", "FEHLER", "ERREUR", "ERRORE", "შეცდომა", "오류", "ОШИБКА", "FEL",
    "ПОМИЛКА", "错误", "錯誤", "ERRO",
];
#[rustfmt::skip]
const FATAL_TAGS: &[&str] = &[
    "FATAL", "PANIC", "PANIK", "FATALE", "PANICO", "ფატალური", "პანიკა",
    "치명적오류", "손상", "ВАЖНО", "ПАНИКА", "FATALT", "ФАТАЛЬНО",
    "ПАНІКА", "致命错误", "灾难性错误", "致命錯誤", "嚴重錯誤",
];
#[rustfmt::skip]
const STATEMENT_TAGS: &[&str] = &[
    "STATEMENT", "ANWEISUNG", "SENTENCIA", "INSTRUCTION", "ISTRUZIONE", "文",
    "ოპერატორი", "명령 구문", "ОПЕРАТОР", "SATS",
    "ІНСТРУКЦІЯ", "语句", "陳述式", "COMANDO",
];
#[rustfmt::skip]
const OTHER_TAGS: &[&str] = &[
    "WARNING", "NOTICE", "INFO", "DEBUG", "HINT", "QUERY", "CONTEXT", "LOCATION", "WARNUNG",
    "HINWEIS", "TIPP", "ANFRAGE", "ZUSAMMENHANG", "ORT", "CONSULTA", "CONTEXTO", "UBICACIÓN",
    "ATTENTION", "ASTUCE", "REQUÊTE", "CONTEXTE", "EMPLACEMENT", "ATTENZIONE", "NOTIFICA",
    "SUGGERIMENTO", "CONTESTO", "POSIZIONE", "ヒント", "問い合わせ", "文脈", "場所",
    "გაფრთხილება", "ინფორმაცია",
    "გამართვა", "მინიშნება", "მოთხოვნა",
    "კონტექსტი", "მდებარეობა", "경고", "알림", "정보",
    "디버그", "힌트", "쿼리", "내용", "위치", "ПРЕДУПРЕЖДЕНИЕ",
    "ЗАМЕЧАНИЕ", "ИНФОРМАЦИЯ", "ОТЛАДКА", "ПОДСКАЗКА",
    "ЗАПРОС", "КОНТЕКСТ", "ПОЛОЖЕНИЕ", "VARNING", "NOTIS", "TIPS", "FRÅGA",
    "KONTEXT", "PLATS", "ПОПЕРЕДЖЕННЯ", "ПОВІДОМЛЕННЯ",
    "ІНФОРМАЦІЯ", "НАЛАГОДЖЕННЯ", "УКАЗІВКА", "ЗАПИТ",
    "РОЗТАШУВАННЯ", "警告", "注意", "信息", "调试", "提示", "查询",
    "上下文", "位置", "資訊", "除錯", "查詢", "BACKTRACE", "AVISO", "DICA",
];

#[rustfmt::skip]
pub const DURATION: &[&str] = &[
    "duration", "Dauer", "duración", "durée", "durata", "期間",
    "ხანგრძლივობა", "실행시간", "수행시간",
    "продолжительность", "varaktighet", "тривалість", "耗时",
    "持續時間", "duração", "执行时间",
];
#[rustfmt::skip]
pub const STATEMENT: &[&str] = &[
    "statement", "Anweisung", "sentencia", "instruction", "istruzione", "文",
    "ოპერატორი", "명령 구문", "оператор", "sats", "语句",
    "陳述式", "გამოსახულება", "comando",
];
#[rustfmt::skip]
pub const EXECUTE: &[&str] = &[
    "execute", "Ausführen", "ejecutar", "exécute", "esecuzione di", "実行",
    "გაშვება", "쿼리실행", "выполнение", "kör", "виконувати",
    "执行", "執行", "executar",
];
#[rustfmt::skip]
pub const FETCH: &[&str] = &[
    "execute fetch from", "Ausführen Fetch von", "ejecutar fetch desde",
    "exécute fetch à partir de", "esecuzione di fetch da", "取り出し実行", "자료뽑기",
    "выборка из", "kör hämtning från", "виконати витягнення з",
    "执行提取，来源为", "執行擷取，來源為", "executar busca de",
];
#[rustfmt::skip]
pub const CONNECTED: &[&str] = &[
    "connection authorized", "Verbindung autorisiert", "conexión autorizada",
    "connexion autorisée", "connessione autorizzata", "接続の認証完了",
    "შეერთება ავტორიზებულია", "연결 인증",
    "подключение авторизовано", "anslutning auktoriserad",
    "підключення авторизовано", "连接已授权", "連線已授權",
];
/// What stands before the database in a `CONNECTED` message.
#[rustfmt::skip]
pub const DATABASE: &[&str] = &[
    "database=", "Datenbank=", "base_de_datos=", "base de données ", "database ",
    "データベース=", "ბაზა=", "база=", "databas=",
];
#[rustfmt::skip]
pub const DISCONNECTED: &[&str] = &[
    "disconnection", "Verbindungsende", "desconexión", "déconnexion", "disconnessione",
    "接続を切断", "연결종료", "отключение", "nedkoppling",
    "відключення", "断开连接", "中斷連線",
];
/// What a prefix has in place of a name that is not known yet.
#[rustfmt::skip]
pub const UNKNOWN: &[&str] = &[
    "[unknown]", "[unbekannt]", "[desconocido]", "[inconnu]", "[sconosciuto]", "[不明]",
    "[უცნობი]", "[알수없음]", "[н/д]", "[okänd]", "[未知]",
];

const TAGS: [(&[&str], Tag); 6] = [
    (LOG_TAGS, Tag::Log),
    (DETAIL_TAGS, Tag::Detail),
    (STATEMENT_TAGS, Tag::Statement),
    (FATAL_TAGS, Tag::Fatal),
    (ERROR_TAGS, Tag::Error),
    (OTHER_TAGS, Tag::Other),
];

pub fn tag(word: &str) -> Option<Tag> {
    TAGS.iter().find(|(words, _)| words.contains(&word)).map(|found| found.1)
}

/// A line's prefix, its tag, and what follows the tag's colon, which starts with a space.
pub fn find_tag(line: &str) -> Option<(&str, Tag, &str)> {
    static COLON: LazyLock<Finder> = LazyLock::new(|| Finder::new(": "));
    let bytes = &line.as_bytes()[..line.len().min(1024)];
    COLON.find_iter(bytes).map(|colon| colon + 1).find_map(|space| {
        let before = line[..space - 1].trim_end_matches(' ');
        if let Some(prefix) = before.strip_suffix("LOG") {
            return Some((prefix, Tag::Log, &line[space..]));
        }
        before.bytes().last().filter(|last| last.is_ascii_uppercase() || !last.is_ascii())?;
        TAGS.iter().find_map(|(words, tag)| {
            Some((words.iter().find_map(|word| before.strip_suffix(word))?, *tag, &line[space..]))
        })
    })
}
